package process

import (
	"bytes"
	"os"
	"slices"
	"strconv"

	"github.com/picket-ha/picket/internal/proc"
)

// markVariable holds the keeper's ID in the environment of all that it keeps.
const markVariable = "PICKET_KEEPER"

// family returns the processes that founds accepts, and all their descendants.
func family(all []proc.Info, founds func(proc.Info) bool) (members []proc.Info) {
	children := map[int][]proc.Info{}
	for _, p := range all {
		if founds(p) {
			members = append(members, p)
		} else {
			children[p.Parent] = append(children[p.Parent], p)
		}
	}
	for i := 0; i < len(members); i++ {
		members = append(members, children[members[i].PID]...)
	}
	return members
}

// orphansOf finds what a killed keeper left, by its session or by its mark.
func orphansOf(keeper proc.ID, all []proc.Info) []proc.Info {
	// The number is not given out again while anything is in the keeper's session.
	reused := slices.ContainsFunc(all, func(p proc.Info) bool { return p.PID == keeper.PID })
	mark := []byte(markVariable + "=" + keeper.String() + "\x00")
	return family(all, func(p proc.Info) bool {
		if p.Start < keeper.Start || p.PID == os.Getpid() {
			return false
		}
		if p.Session == keeper.PID && !reused {
			return true
		}
		environment, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/environ")
		return bytes.Contains(environment, mark)
	})
}
