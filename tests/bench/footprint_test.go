//go:build bench

package bench

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

// idleWindow takes in one of each periodic check.
const idleWindow = time.Minute

// footprint is the job that measures the memory and CPU of an idle active node.
func footprint(name string, start contender) job {
	return job{name + "-idle", func(t *testing.T) {
		runsAtOnce(t, *runs, func(t *testing.T) {
			s := start.ready(t)
			active := s.Nodes[0].Host
			before, began := cpuTime(t, active), time.Now()
			time.Sleep(idleWindow)
			if holders := s.Lab.Holders(s.address); len(holders) != 1 || holders[0] != active {
				t.Fatalf("the idle cluster moved its address: %v", s.Lab.Holds(s.address))
			}
			record(name+"-cpu", inPercent, 100*(cpuTime(t, active)-before).Seconds()/time.Since(began).Seconds())
			record(name+"-memory", inMiB, memory(t, active))
		})
	}}
}

// picketWithProcess also runs the service, so that the process's keeper counts.
func picketWithProcess(t *testing.T) subject {
	c := labtest.NewCluster(t, lab.Options{Dir: t.TempDir()}, cluster.Options{})
	c.Services = cluster.EchoService("web", floating, `prefer = ["a"]`)
	return startPicket(t, c, defaultTolerance)
}

// heapTime lets a witness's heap grow to the size that it then keeps.
const heapTime = 20 * time.Second

func TestWitnessMemory(t *testing.T) {
	serving := func(clusters int) job {
		name := fmt.Sprint("witness-", clusters)
		return job{name, func(t *testing.T) {
			witness := witnessOf(t, clusters)
			time.Sleep(heapTime)
			for range *runs {
				time.Sleep(time.Second)
				record(name, inMiB, memory(t, witness))
			}
		}}
	}
	sideBySide(t, serving(1), serving(100))
}

// witnessOf returns a witness that votes in that many live clusters. Their
// nodes share two hosts, each cluster on a port of its own.
func witnessOf(t *testing.T, clusters int) *lab.Host {
	var opts cluster.Options
	if clusters > 1 {
		opts.Tolerance = crowdTolerance
	}
	c := labtest.NewCluster(t, lab.Options{}, opts)
	ctx, first := patiently(t), c.Nodes[0]
	labtest.Must(t, c.Install(ctx))
	const witnessDir = cluster.ConfigDir + "/many"
	socket := func(i int) string { return fmt.Sprintf("/run/c%d/picket.sock", i) }
	file := func(i int) string { return fmt.Sprintf("%s/c%d.toml", cluster.ConfigDir, i) }
	for i := range clusters {
		text := strings.Replace(c.Config(), `name = "lab"`, fmt.Sprintf(`name = "c%d"`, i), 1)
		for _, h := range c.Nodes {
			text = strings.Replace(text, fmt.Sprintf(`"%s"`, h.Addr(lab.LAN)), fmt.Sprintf(`"%s:%d"`, h.Addr(lab.LAN), 8000+i), 1)
		}
		labtest.Must(t, c.WriteFile(file(i), text, 0o644))
		text, err := first.Picket(ctx, "witness-config", "--config", file(i), c.Witness.Name)
		labtest.Must(t, err)
		labtest.Must(t, c.Witness.WriteFile(fmt.Sprintf("%s/c%d.toml", witnessDir, i), text, 0o600))
	}
	labtest.Must(t, c.Witness.Enable(lab.Program{Argv: []string{cluster.WitnessDaemon, "--config-dir", witnessDir, "--state-dir", cluster.StateDir}}))
	for i := range clusters {
		for _, n := range c.Nodes {
			labtest.Must(t, n.Enable(lab.Program{Argv: []string{
				cluster.Daemon, "--node", n.Name, "--config", file(i), "--socket", socket(i), "--state-dir", fmt.Sprintf("%s/c%d", cluster.StateDir, i),
			}}))
		}
		labtest.Must(t, c.Lab.Wait(ctx, func() error {
			// The exit status also reflects the fence devices, which are overrun here.
			out, err := first.Picket(ctx, "status", "--json", "--socket", socket(i))
			var s cluster.Status
			if json.Unmarshal([]byte(out), &s) != nil || !s.Quorate || s.Members[c.Witness.Name].State != "up" {
				return errors.Join(err, fmt.Errorf("cluster %d has no witness: %s", i, out))
			}
			return nil
		}))
	}
	return c.Witness
}

// eachProcess visits the /proc directory of every process of the host, except
// the lab's own init and echo service.
func eachProcess(t *testing.T, h *lab.Host, visit func(dir string) error) {
	labtest.Must(t, h.Do(func() error {
		dirs, err := filepath.Glob("/proc/[0-9]*")
		for _, dir := range dirs {
			if name, _ := os.ReadFile(dir + "/comm"); dir == "/proc/1" || string(name) == filepath.Base(lab.EchoProgram)+"\n" {
				continue
			}
			if failure := visit(dir); failure != nil {
				if cmdline, _ := os.ReadFile(dir + "/cmdline"); len(cmdline) > 0 { // or else it has just ended
					err = errors.Join(err, failure)
				}
			}
		}
		return err
	}))
}

// cpuTime is what the host's processes, and the children they waited for, have used.
func cpuTime(t *testing.T, h *lab.Host) (total time.Duration) {
	const tick = 10 * time.Millisecond // USER_HZ
	eachProcess(t, h, func(dir string) error {
		stat, err := os.ReadFile(dir + "/stat")
		if err != nil {
			return err
		}
		afterName := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		for _, field := range afterName[11:15] { // utime, stime, cutime, cstime
			ticks, err := strconv.Atoi(field)
			if err != nil {
				return err
			}
			total += time.Duration(ticks) * tick
		}
		return nil
	})
	return total
}

// memory is the MiB of distinct pages that the host's processes have. That is
// their PSS on a machine of their own. The kernel's figure here would be lower,
// since it splits the pages of a program among all lab hosts that run it.
func memory(t *testing.T, h *lab.Host) float64 {
	const present, frameMask = 1 << 63, 1<<55 - 1
	pageSize := uint64(os.Getpagesize())
	frames := map[uint64]bool{}
	eachProcess(t, h, func(dir string) error {
		mappings, err := os.ReadFile(dir + "/maps")
		if err != nil {
			return err
		}
		pagemap, err := os.Open(dir + "/pagemap")
		if err != nil {
			return err
		}
		defer pagemap.Close()
		for line := range strings.Lines(string(mappings)) {
			var from, to uint64
			var permissions string
			if _, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &permissions); err != nil {
				return err
			}
			if permissions == "---p" || strings.Contains(line, "[vsyscall]") {
				continue
			}
			entries := make([]uint64, (to-from)/pageSize)
			section := io.NewSectionReader(pagemap, int64(from/pageSize*8), int64(len(entries)*8))
			if err := binary.Read(section, binary.NativeEndian, entries); err != nil {
				return err
			}
			for _, entry := range entries {
				if entry&present != 0 {
					frames[entry&frameMask] = true
				}
			}
		}
		return nil
	})
	if len(frames) <= 1 {
		t.Fatal("the kernel shows page frames only to root")
	}
	return float64(len(frames)) * float64(pageSize) / (1 << 20)
}
