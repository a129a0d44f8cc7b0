package agents

import (
	"testing"
	"testing/fstest"
)

func TestOnlyAnotherMachinesIdentityContradicts(t *testing.T) {
	const node = "00112233-4455-6677-8899-aabbccddeef0"
	for reported, contradicts := range map[string]bool{
		"{00112233-4455-6677-8899-AABBCCDDEEF0}": false,
		"33221100-5544-7766-8899-aabbccddeef0":   false, // SMBIOS order
		"f0eeddcc-bbaa-9988-7766-554433221100":   false, // IPMI order
		"f0eeddcc-bbaa-9988-6677-445500112233":   false, // both
		"":                                       false,
		"Not Settable":                           false,
		"00000000-0000-0000-0000-000000000000":   false,
		"ffffffff-ffff-ffff-ffff-ffffffffffff":   false,
		"03000200-0400-0500-0006-000700080009":   false,
		"00020003-0004-0005-0006-000700080009":   false,
		"00112233-4455-6677-8899-aabbccddeef1":   true,
		"00112233-4455-6677-8899-aabbccddf0ee":   true,
	} {
		one, other := Identity{SystemUUID: node}, Identity{SystemUUID: reported}
		if (contradiction(one, other) != nil) != contradicts || (contradiction(other, one) != nil) != contradicts {
			t.Errorf("%q: want contradiction %t", reported, contradicts)
		}
	}
	if contradiction(Identity{InstanceID: "i-1"}, Identity{InstanceID: "i-2"}) == nil || contradiction(Identity{}, Identity{InstanceID: "i-2"}) != nil {
		t.Error("instance ids must contradict if, and only if, both are known and differ")
	}
}

func TestAnAssetTagIsAnIdentityOnlyOnEC2(t *testing.T) {
	for tag, want := range map[string]string{"i-0123456789abcdef0\n": "i-0123456789abcdef0", "To be filled by O.E.M.\n": ""} {
		got := firmwareIdentity(fstest.MapFS{"product_uuid": {Data: []byte("ec2a\n")}, "board_asset_tag": {Data: []byte(tag)}})
		if got != (Identity{SystemUUID: "ec2a", InstanceID: want}) {
			t.Errorf("%q gives %+v", tag, got)
		}
	}
}

func FuzzAnIdentityNeverContradictsItself(f *testing.F) {
	f.Add("00112233-4455-6677-8899-aabbccddeef0")
	f.Add("{-}")
	f.Fuzz(func(t *testing.T, text string) {
		if id := (Identity{SystemUUID: text, InstanceID: text}); contradiction(id, id) != nil {
			t.Fail()
		}
	})
}
