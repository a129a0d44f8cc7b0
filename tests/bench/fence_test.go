//go:build bench

package bench

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/agents/ipmi/ipmitest"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

func init() {
	table = append(table,
		row{title: "Fence agent, `off`", ours: "picket-off", peer: "fence_ipmilan, power_wait=0", theirs: "ipmilan-tuned-off", ratio: 5},
		row{title: "Fence agent, `off`, defaults", ours: "picket-off", peer: "fence_ipmilan", theirs: "ipmilan-off", ratio: 5})
}

func TestFenceAgent(t *testing.T) {
	repo.Program(t, "ipmitool", "ipmitool")
	stock := repo.Program(t, "/usr/sbin/fence_ipmilan", "fence-agents")
	inTurn(t,
		oneByOne("picket-off", switchOff(labtest.Build(t, "fence_picket_ipmi")[0], "")),
		oneByOne("ipmilan-tuned-off", switchOff(stock, "power_wait=0\n")),
		oneByOne("ipmilan-off", switchOff(stock, "")))
}

// switchOff times a fence agent from its start to its exit, called as Pacemaker
// calls it, on a fresh ipmi_sim.
func switchOff(agent, settings string) trial {
	return func(t *testing.T) (time.Duration, []phase) {
		simulator := ipmitest.Start(t)
		call := func(action string) time.Duration {
			cmd := exec.CommandContext(patiently(t), agent)
			// Left to choose a cipher suite, ipmitool stalls for seconds on this BMC.
			cmd.Stdin = strings.NewReader(fmt.Sprintf("action=%s\nip=127.0.0.1\nipport=%s\nlanplus=1\ncipher=3\nusername=%s\npassword=%s\n%s",
				action, simulator.Port, ipmitest.Admin, agenttest.Password, settings))
			began := time.Now()
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%s, %s: %v\n%s", agent, action, err, out)
			}
			return time.Since(began)
		}
		call("monitor") // brings the agent's files into memory
		took := call("off")
		if got := simulator.Commands(); got != "power 0" {
			t.Fatalf("the BMC was told %q", got)
		}
		return took, nil
	}
}
