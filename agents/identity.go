package agents

import (
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
)

// LocalIdentity returns what this host's firmware says of it, without using the
// network. Fields that cannot be read, as the UUID cannot without root, stay empty.
func LocalIdentity() Identity { return firmwareIdentity(os.DirFS("/sys/class/dmi/id")) }

var instanceID = regexp.MustCompile(`^i-[0-9a-f]{8,17}$`)

func firmwareIdentity(dmi fs.FS) Identity {
	read := func(name string) string {
		content, _ := fs.ReadFile(dmi, name) // an absent identity is no error
		return strings.TrimSpace(string(content))
	}
	id := Identity{SystemUUID: read("product_uuid")}
	if tag := read("board_asset_tag"); instanceID.MatchString(tag) {
		id.InstanceID = tag
	}
	return id
}

// contradiction returns an error if a device that reports got cannot be the machine want.
func contradiction(want, got Identity) error {
	if want.InstanceID != "" && got.InstanceID != "" && want.InstanceID != got.InstanceID {
		return fmt.Errorf("%w: it is set to instance %s, and the node is %s", ErrWrongMachine, got.InstanceID, want.InstanceID)
	}
	ours, oursKnown := parseUUID(want.SystemUUID)
	theirs, theirsKnown := parseUUID(got.SystemUUID)
	if oursKnown && theirsKnown && !ours.same(theirs) {
		return fmt.Errorf("%w: it reports system UUID %s, and the node has %s", ErrWrongMachine, got.SystemUUID, want.SystemUUID)
	}
	return nil
}

type uuid [16]byte

// placeholders are what boards carry whose maker never gave them a UUID.
var placeholders = []string{
	"03000200040005000006000700080009",
	"123456781234567890abcddeefaabbcc",
	"0123456789abcdef0123456789abcdef",
	"000102030405060708090a0b0c0d0e0f",
	"0102030405060708090a0b0c0d0e0f10",
}

// parseUUID reports false for a text that identifies no particular machine.
func parseUUID(text string) (uuid, bool) {
	raw, err := hex.DecodeString(strings.ReplaceAll(strings.Trim(text, "{} "), "-", ""))
	if err != nil || len(raw) != len(uuid{}) {
		return uuid{}, false
	}
	id := uuid(raw)
	oneByteRepeated := len(slices.Compact(raw)) == 1
	return id, !oneByteRepeated && !slices.ContainsFunc(id.spellings(), func(spelling uuid) bool {
		return slices.Contains(placeholders, hex.EncodeToString(spelling[:]))
	})
}

func (u uuid) same(other uuid) bool { return slices.Contains(u.spellings(), other) }

// spellings lists u as vendors write it. SMBIOS turns the first three fields
// round, IPMI all sixteen bytes, and firmware applies either to the other's result.
func (u uuid) spellings() []uuid {
	return []uuid{u, u.swapped(), u.reversed(), u.swapped().reversed(), u.reversed().swapped()}
}

func (u uuid) swapped() uuid {
	slices.Reverse(u[0:4])
	slices.Reverse(u[4:6])
	slices.Reverse(u[6:8])
	return u
}

func (u uuid) reversed() uuid {
	slices.Reverse(u[:])
	return u
}
