package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

const (
	tolerance     = 3 * time.Second
	probeInterval = 2 * time.Millisecond
)

var serviceAddr = lab.LAN.ServiceAddr(0)

// play runs inside the sandbox. daemons are the paths of the two daemons.
func play(ctx context.Context, out io.Writer, daemons []string) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := filepath.Join(sandbox.Scratch, cluster.Command) // whatever this file is called
	if err := os.Symlink(self, command); err != nil {
		return err
	}
	l, err := lab.New(lab.Options{Programs: append(daemons, command)})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			l.DumpLogs(out)
		}
		err = errors.Join(err, l.Close())
	}()

	fmt.Fprintf(out, "Starting nodes a and b, each with an emulated BMC, and witness w. They are real\n"+
		"daemons in namespaces of their own, connected to nothing. The tolerance is %v.\n\n", tolerance)
	c, err := cluster.New(ctx, l, cluster.Options{Tolerance: tolerance, Firmware: bmc.Embedded})
	if err != nil {
		return err
	}
	c.Services = cluster.EchoService("web", serviceAddr, `prefer = ["a"]`)
	if err := c.Start(ctx); err != nil {
		return err
	}
	if err := c.AwaitHealthy(ctx); err != nil {
		return err
	}
	seen, err := failOver(ctx, out, c)
	if err != nil {
		return err
	}
	return seen.report(out)
}

// failOver cuts the active node off, and waits until it is back as a standby.
func failOver(ctx context.Context, out io.Writer, c *cluster.Cluster) (seen evidence, err error) {
	probe, err := c.Client.Probe(serviceAddr.Addr(), probeInterval)
	if err != nil {
		return seen, err
	}
	first, err := probe.Await(ctx)
	if err != nil {
		return seen, err
	}
	active, standby := c.Nodes[0], c.Nodes[1]
	if first.Host != active.Name {
		active, standby = standby, active
	}
	fmt.Fprintf(out, "Service web runs on %s at %s with token %d. A client asks it every %v.\nCutting %[1]s off the network...\n\n",
		active.Name, serviceAddr.Addr(), first.Token, probeInterval)

	seen.node, seen.cut = active.Name, time.Now()
	c.Lab.Isolate(active.Host)
	if _, err := probe.Await(ctx, standby.Host); err != nil {
		return seen, fmt.Errorf("%s did not take over: %w", standby.Name, err)
	}
	seen.healed = time.Now()
	c.Lab.Heal()
	if err := c.AwaitHealthy(ctx); err != nil {
		return seen, fmt.Errorf("%s did not come back: %w", active.Name, err)
	}
	seen.healthy = time.Now()

	seen.outage = probe.Since(first.At).LongestGap()
	seen.commands = active.BMC.Commands()
	seen.holds = c.Lab.Holds(serviceAddr.Addr())
	seen.history, err = standby.History(ctx)
	return seen, errors.Join(err, c.Lab.OneHolder(serviceAddr.Addr()))
}
