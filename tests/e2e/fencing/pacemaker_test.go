//go:build interop

package fencing

import (
	"fmt"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/peers"
)

// The stonith resources have the parameters of fence_ipmilan, and no Picket
// daemon runs.
func TestInteropPacemakerFencesThroughFencePicketIpmi(t *testing.T) {
	const agent = "fence_picket_ipmi"
	t.Parallel()
	l := labtest.New(t, lab.Options{Programs: labtest.Build(t, agent)})
	c, err := cluster.New(labtest.Context(t), l, cluster.Options{Disks: peers.Disks})
	labtest.Must(t, err)
	pacemaker := peers.Pacemaker{Address: lab.LAN.ServiceAddr(0), Agent: agent, Sbin: []string{agent}}
	r := clustertest.New(t, c, pacemaker.Address)
	expect := func(want string, argv ...string) {
		t.Helper()
		if out, err := r.B.Run(r.Ctx(), argv...); err != nil || !strings.Contains(out, want) {
			t.Errorf("%v ended with %v, and should have printed %q:\n%s", argv, err, want, out)
		}
	}
	r.Must(pacemaker.Start(r.Ctx(), c))
	r.First = r.AwaitAnswer(r.A.Host)
	expect(`name="lanplus"`, "stonith_admin", "--metadata", "--agent", agent)
	expect("(stonith:"+agent+"):\t Started b", "crm_mon", "--one-shot")

	r.A.Freeze()
	r.AwaitAnswer(r.B.Host)
	r.ExpectHeldOnlyAfter(r.A.BMC)

	// Pacemaker's default is a reboot.
	r.AwaitText(`status="success"`, func() string {
		return fmt.Sprint(r.B.Run(r.Ctx(), "stonith_admin", "--history", "a", "--output-as=xml"))
	})
	if commands := r.A.BMC.Commands(); len(commands) != 2 || commands[0].On || !commands[1].On {
		t.Errorf("the BMC of a was sent %+v, want off and then on", commands)
	}
}
