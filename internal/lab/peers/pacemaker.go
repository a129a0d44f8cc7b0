package peers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

const (
	corosyncDir   = "/etc/corosync"
	pacemakerDir  = "/var/lib/pacemaker"
	pacemakerBoot = corosyncDir + "/start-pacemaker"
)

// Pacemaker is Pacemaker on Corosync, with corosync-qnetd on the witness. It
// runs an IPaddr2 resource named "address" and a stonith resource "fence-NODE"
// for each node.
type Pacemaker struct {
	Address netip.Prefix
	// Tuned selects the shortest timers that keep an idle cluster stable, and
	// fences by power-off with no wait. Otherwise all settings are the defaults.
	Tuned bool
	// Agent is the type of the stonith resources, fence_ipmilan if empty. It
	// gets the parameters of fence_ipmilan either way.
	Agent string
	// Sbin names programs among the lab's Options.Programs that the nodes also
	// get in /usr/sbin, where Pacemaker looks for agents.
	Sbin []string
	// Dummies is a number of ocf:heartbeat:Dummy resources to run as well.
	Dummies int
}

// Start is Install, Launch and AwaitIdle.
func (p Pacemaker) Start(ctx context.Context, c *cluster.Cluster) error {
	if err := p.Install(c); err != nil {
		return err
	}
	if err := p.Launch(c); err != nil {
		return err
	}
	return p.AwaitIdle(ctx, c)
}

// Install gives each node its files.
func (p Pacemaker) Install(c *cluster.Cluster) error {
	err := installed{
		"/usr/sbin/pacemakerd": "pacemaker", "/usr/sbin/crm_resource": "pacemaker-cli-utils",
		"/usr/sbin/corosync-qdevice": "corosync-qdevice", "/usr/bin/corosync-qnetd": "corosync-qnetd",
		"/usr/sbin/fence_ipmilan": "fence-agents", "/usr/lib/ocf/resource.d/heartbeat/IPaddr2": "resource-agents",
	}.check()
	if err != nil {
		return err
	}
	p.Agent = cmp.Or(p.Agent, "fence_ipmilan")
	data := pacemakerData{Pacemaker: p, Cluster: c, LAN: lab.LAN, Devices: map[string]map[string]string{}}
	for _, n := range c.Nodes {
		data.Devices[n.Name] = p.ipmilanParams(n)
	}
	err = c.WriteFile(corosyncDir+"/authkey", strings.Repeat(rand.Text(), 10), 0o400)
	for _, n := range c.Nodes {
		err = errors.Join(err,
			writeTemplate(n.Host, corosyncDir+"/corosync.conf", corosyncConf, data),
			writeTemplate(n.Host, corosyncDir+"/cib.xml", cib, data),
			writeTemplate(n.Host, pacemakerBoot, bootScript, data))
	}
	return err
}

func (p Pacemaker) ipmilanParams(n *cluster.Node) map[string]string {
	// Left to choose a cipher suite, ipmitool stalls for seconds on this BMC.
	params := map[string]string{"ip": n.BMC.Addr().String(), "username": bmc.Username, "password": bmc.Password, "lanplus": "1", "cipher": "3"}
	if p.Tuned {
		params["power_wait"] = "0"
	}
	return params
}

// Launch starts the daemons, on the nodes for this boot only. A lab host boots at
// once, and would otherwise sometimes be back before anything has moved.
func (p Pacemaker) Launch(c *cluster.Cluster) error {
	const qnetd = "mkdir /run/corosync-qnetd && exec corosync-qnetd -f -s off -S heartbeat_interval_min=100"
	err := c.Witness.Enable(lab.Program{Argv: []string{"sh", "-c", qnetd}})
	for _, n := range c.Nodes {
		_, launching := n.Start(lab.Program{Argv: []string{"sh", pacemakerBoot}})
		err = errors.Join(err, launching, n.Enable(lab.Program{Argv: []string{lab.EchoProgram}}))
	}
	return err
}

// AwaitIdle waits until every node is online, the address is somewhere, and
// Pacemaker has nothing more to do.
func (p Pacemaker) AwaitIdle(ctx context.Context, c *cluster.Cluster) error {
	last := c.Nodes[len(c.Nodes)-1]
	return c.Lab.Wait(ctx, func() error {
		if len(c.Lab.Holders(p.Address.Addr())) == 0 {
			return fmt.Errorf("no node has %s", p.Address)
		}
		status, err := last.Run(ctx, "crm_mon", "--output-as=xml", "--exclude=all", "--include=nodes")
		if err != nil || strings.Count(status, ` online="true"`) != len(c.Nodes) {
			return errors.Join(err, fmt.Errorf("not all nodes are online: %s", status))
		}
		_, err = last.Run(ctx, "crm_resource", "--wait")
		return err
	})
}

// Move asks for the address to be moved to a node, and returns at once.
func (p Pacemaker) Move(ctx context.Context, to *cluster.Node) error {
	_, err := to.Run(ctx, "crm_resource", "--move", "--resource", "address", "--node", to.Name)
	return err
}

// Heartbeat is the longest interval between heartbeats, that to the witness.
func (p Pacemaker) Heartbeat() time.Duration {
	if p.Tuned {
		return 200 * time.Millisecond
	}
	return 8 * time.Second
}
