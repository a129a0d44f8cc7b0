//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

// The clusters on which commands are timed.
const (
	smallCluster = "small"
	largeCluster = "large"
)

const changedFile = cluster.ConfigDir + "/changed.toml"

// timedCommands leave the cluster as they found it, if run in this order.
var timedCommands = []string{
	"version", "status", "status --json", "status --all", "history", "history --failovers", "why web",
	"check", "config show", "witness-config w", "simulate --fail n01", "doctor",
	"apply --dry-run " + changedFile, "apply " + changedFile, "apply " + cluster.ConfigFile,
	"move web n02", "drain n02", "undrain n02", "stop web", "start web", "restart web",
	"maintenance on web", "maintenance off web", "clear web", "move web n01",
	"key new /run/scratch/key", "key add /run/scratch/key",
	"init --dir /run/scratch --name new --node a=192.0.2.1 --node b=192.0.2.2 --witness w=192.0.2.3 " +
		"--fence a=ipmi:198.51.100.1 --fence b=ipmi:198.51.100.2 --address 192.0.2.100/24",
}

var timedPaths = []string{"/", "/status", "/history", "/failovers", "/metrics", "/events", "/health/web/active"}

func timeCommands(t *testing.T, size string, nodes, services int, tolerance time.Duration) {
	c := newPicket(t, cluster.Options{Nodes: nodeNames(nodes), Tolerance: tolerance})
	c.Settings += "http = \":7847\"\n"
	for i := range services - 1 {
		c.Services += addressService(fmt.Sprint("ip", i), extraAddress(i), c.Nodes[i%nodes])
	}
	labtest.Must(t, c.Start(patiently(t)))
	o := operator{T: t, Cluster: c, size: size, at: c.Nodes[0]}
	o.awaitHealthy()
	c.Settings += "check_interval = \"2m\"\n"
	labtest.Must(t, o.at.WriteFile(changedFile, c.Config(), 0o644))
	for range *runs {
		needTime(t)
		for _, path := range timedPaths {
			o.get(path)
		}
		_, err := o.at.Run(patiently(t), "sh", "-c", "rm -rf /run/scratch && mkdir /run/scratch")
		labtest.Must(t, err)
		for _, command := range timedCommands {
			if err := o.run(command); err != nil {
				t.Error(err)
			}
		}
	}
	// These take seconds to prepare or to undo, and are timed once.
	o.rotateKey()
	o.admitWitness()
	labtest.Must(t, o.run("fence n02"))
	o.awaitHealthy()
	c.Node("n02").BMC.SetReachable(false)
	c.Node("n02").PowerOff()
	_, err := c.Await(patiently(t), o.at, func(s cluster.Status) bool { return s.Members["n02"].State != "up" })
	labtest.Must(t, err)
	labtest.Must(t, c.Lab.Wait(patiently(t), func() error { return o.run("attest-off n02") }))
	for _, h := range c.Members()[1:] {
		h.PowerOff()
	}
	o.at.Process(cluster.Daemon).Kill()
	labtest.Must(t, o.run("recover"))
}

// operator times what it asks of one node.
type operator struct {
	*testing.T
	*cluster.Cluster
	size string
	at   *cluster.Node
}

// awaitHealthy asks only the operator's node, since a large cluster has many.
func (o operator) awaitHealthy() {
	_, err := o.Await(patiently(o.T), o.at, cluster.Status.Healthy)
	labtest.Must(o.T, err)
}

// run records the time of a command that succeeds.
func (o operator) run(command string) error {
	ctx, began := patiently(o.T), time.Now()
	out, err := o.at.Picket(ctx, append(strings.Fields(command), "--yes")...)
	if err != nil {
		return fmt.Errorf("%w\n%.2000s", err, out)
	}
	label, _, _ := strings.Cut(command, " --dir")
	record(o.size+" picket "+label, inSeconds, time.Since(began).Seconds())
	return nil
}

// get times a request on a new connection: to its end, or to a stream's first event.
func (o operator) get(path string) {
	time.Sleep(25 * time.Millisecond) // stay below the listener's rate limit
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DialContext: dialFrom(o.Client), DisableKeepAlives: true}}
	began := time.Now()
	response, err := client.Get(fmt.Sprintf("http://%s:7847%s", o.at.Addr(lab.LAN), path))
	labtest.Must(o.T, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		o.Fatalf("GET %s: %s", path, response.Status)
	}
	if body := bufio.NewReader(response.Body); path == "/events" {
		for line := ""; err == nil && !strings.HasPrefix(line, "data:"); {
			line, err = body.ReadString('\n')
		}
	} else {
		_, err = io.Copy(io.Discard, body)
	}
	labtest.Must(o.T, err)
	record(o.size+" GET "+path, inSeconds, time.Since(began).Seconds())
}

func (o operator) rotateKey() {
	ctx := patiently(o.T)
	_, err := o.at.Picket(ctx, "key", "add", cluster.KeyFile)
	labtest.Must(o.T, err)
	labtest.Must(o.T, o.Distribute(ctx, o.at))
	o.Witness.Process(cluster.WitnessDaemon).Signal(syscall.SIGHUP)
	for _, n := range o.Nodes {
		n.Process(cluster.Daemon).Signal(syscall.SIGHUP)
		// Reloading all at once would take the majority away.
		labtest.Must(o.T, o.Lab.Wait(ctx, func() error {
			if strings.Count(n.Log(), " started node=") < 2 {
				return fmt.Errorf("%s has not reloaded", n.Name)
			}
			return nil
		}))
	}
	o.awaitHealthy()
	// It is refused until every member is known to have the new key.
	labtest.Must(o.T, o.Lab.Wait(patiently(o.T), func() error { return o.run("key rotate") }))
	labtest.Must(o.T, o.run("key prune "+cluster.KeyFile))
}

func (o operator) admitWitness() {
	o.Witness.Process(cluster.WitnessDaemon).Kill()
	_, err := o.Witness.Run(patiently(o.T), "find", cluster.StateDir, "-mindepth", "1", "-delete")
	labtest.Must(o.T, err)
	labtest.Must(o.T, o.Witness.Restart(cluster.WitnessDaemon))
	// It is refused until the new witness has been heard.
	labtest.Must(o.T, o.Lab.Wait(patiently(o.T), func() error { return o.run("admit " + o.Witness.Name) }))
	o.awaitHealthy()
}
