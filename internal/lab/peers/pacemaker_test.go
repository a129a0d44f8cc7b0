//go:build interop

package peers_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/peers"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func TestInteropPacemakerFencesThroughAnAddedAgent(t *testing.T) {
	const name = "fence_added"
	agent := filepath.Join(t.TempDir(), name)
	labtest.Must(t, os.WriteFile(agent, []byte("#!/bin/sh\nexec fence_ipmilan \"$@\"\n"), 0o755))
	l := labtest.New(t, lab.Options{Programs: []string{agent}})
	c, err := cluster.New(labtest.Context(t), l, cluster.Options{Disks: peers.Disks})
	labtest.Must(t, err)
	p := peers.Pacemaker{Address: lab.LAN.ServiceAddr(0), Agent: name, Sbin: []string{name}}
	labtest.Must(t, p.Start(labtest.Context(t), c))
	if _, err := os.Stat("/usr/sbin/" + name); err == nil {
		t.Error("the agent appeared outside the hosts")
	}
	probe, err := c.Client.Probe(p.Address.Addr(), 10*time.Millisecond)
	labtest.Must(t, err)
	first, err := probe.Await(labtest.Context(t), c.Nodes[0].Host)
	labtest.Must(t, err)

	c.Nodes[0].Crash()
	answer, err := probe.Await(labtest.Context(t), c.Nodes[1].Host)
	labtest.Must(t, err)
	if off, fenced := c.Nodes[0].BMC.PoweredOff(first.At); !fenced || off.After(answer.At) {
		t.Errorf("b answered at %v, and the BMC of a recorded %+v", answer.At, c.Nodes[0].BMC.Commands())
	}
}
