//go:build interop

package fencing

import (
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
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
	r := &rig{T: t, Cluster: c, a: c.Nodes[0], b: c.Nodes[1], vip: pacemaker.Address.Addr()}
	expect := func(want string, argv ...string) {
		t.Helper()
		if out, err := r.b.Run(r.ctx(), argv...); err != nil || !strings.Contains(out, want) {
			t.Errorf("%v ended with %v, and should have printed %q:\n%s", argv, err, want, out)
		}
	}
	r.must(pacemaker.Start(r.ctx(), c))
	r.watch()
	expect(`name="lanplus"`, "stonith_admin", "--metadata", "--agent", agent)
	expect("(stonith:"+agent+"):\t Started b", "crm_mon", "--one-shot")

	r.a.Freeze()
	r.awaitAnswer(r.b)
	r.expectHeldOnlyAfter(r.a.BMC)
	r.must(r.Lab.OneHolder(r.vip))

	// Pacemaker's default is a reboot.
	r.must(pacemaker.AwaitIdle(r.ctx(), c))
	expect(`status="success"`, "stonith_admin", "--history", "a", "--output-as=xml")
	if commands := r.a.BMC.Commands(); len(commands) != 2 || commands[0].On || !commands[1].On {
		t.Errorf("the BMC of a was sent %+v, want off and then on", commands)
	}
}
