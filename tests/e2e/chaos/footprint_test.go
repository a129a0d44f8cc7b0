package chaos

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

const (
	metricsAddress = "127.0.0.1:7847"
	// longLife is how many faults a daemon must have lived through to be judged.
	longLife = 20
)

// gauges must stay flat, give or take their slack. The ledger's history and log
// fill up to their limits, and its file grows by doubling.
var gauges = []struct {
	name  string
	slack int
	read  func(h *lab.Host, pid int) (int, error)
}{
	{"goroutines", 5, goroutines},
	{"descriptors", 3, func(_ *lab.Host, pid int) (int, error) {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		return len(open), err
	}},
	{"KiB resident", 4 << 10, func(_ *lab.Host, pid int) (int, error) {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err != nil {
			return 0, err
		}
		return numberAfter("\nVmRSS:", status)
	}},
	{"KiB of state", 1 << 10, func(h *lab.Host, _ int) (size int, err error) {
		err = fs.WalkDir(os.DirFS(h.Path(cluster.StateDir)), ".", func(_ string, d fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			info, err := d.Info()
			if err == nil {
				size += int(info.Size() >> 10)
			}
			return err
		})
		return size, err
	}},
}

func goroutines(h *lab.Host, _ int) (int, error) {
	var conn net.Conn
	err := h.Do(func() (err error) {
		conn, err = net.Dial("tcp", metricsAddress)
		return err
	})
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(5 * time.Second)); err != nil {
		return 0, err
	}
	fmt.Fprint(conn, "GET /metrics HTTP/1.0\r\n\r\n")
	metrics, err := io.ReadAll(conn)
	if err != nil {
		return 0, err
	}
	return numberAfter(`go_goroutines{cluster="lab"}`, metrics)
}

func numberAfter(label string, text []byte) (n int, err error) {
	_, rest, _ := strings.Cut(string(text), label)
	_, err = fmt.Sscan(rest, &n)
	return n, err
}

// life is one run of a daemon.
type life struct {
	host   string
	daemon *lab.Process
}

// footprints holds each life's readings, by gauge.
type footprints map[life]map[string][]int

// sample reads what it can: a witness has no metrics, and a fence may be under way.
func (f footprints) sample(r *rig) {
	for _, h := range r.Members() {
		l := life{h.Name, h.Process(daemonOf(r.Cluster, h))}
		if l.daemon == nil {
			continue
		}
		if f[l] == nil {
			f[l] = map[string][]int{}
		}
		for _, g := range gauges {
			if value, err := g.read(h, l.daemon.PID()); err == nil {
				f[l][g.name] = append(f[l][g.name], value)
			}
		}
	}
}

// read names the gauges that have any reading.
func (f footprints) read() (names []string) {
	for _, readings := range f {
		names = slices.AppendSeq(names, maps.Keys(readings))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// expectFlat compares the last quarter of each long life with its second, and
// returns for how many lives it could do so on every gauge.
func (f footprints) expectFlat(t *testing.T) (complete int) {
	median := func(values []int) int { return slices.Sorted(slices.Values(values))[len(values)/2] }
	for l, readings := range f {
		var figures []string
		faults := 0
		for _, g := range gauges {
			values := readings[g.name]
			n := len(values)
			if n < longLife {
				continue
			}
			early, late := median(values[n/4:n/2]), median(values[n-n/4:])
			faults, figures = max(faults, n), append(figures, fmt.Sprintf("%d to %d %s", early, late, g.name))
			if late > early+g.slack {
				t.Errorf("%s on %s grew: %v", g.name, l.host, values)
			}
		}
		if faults > 0 {
			t.Logf("a daemon on %s lived through %d faults: %s", l.host, faults, strings.Join(figures, ", "))
		}
		if len(figures) == len(gauges) {
			complete++
		}
	}
	return complete
}
