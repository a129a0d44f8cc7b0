package web

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const metricsType = "text/plain; version=0.0.4; charset=utf-8"

// exposition writes Prometheus's text format. The client library would add
// megabytes to a daemon that only reports what it already knows.
type exposition struct {
	cluster  string // a label of every sample
	families []*family
}

// family is one metric, with all its samples.
type family struct {
	name, cluster string
	text          bytes.Buffer
}

func (e *exposition) declare(kind, name, help string) *family {
	f := &family{name: name, cluster: e.cluster}
	fmt.Fprintf(&f.text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
	e.families = append(e.families, f)
	return f
}

func (e *exposition) gauge(name, help string) *family { return e.declare("gauge", name, help) }

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// set adds a sample. Labels are names and values in turn.
func (f *family) set(value float64, labels ...string) {
	fmt.Fprintf(&f.text, `%s{cluster="%s"`, f.name, labelEscapes.Replace(f.cluster))
	for i := 0; i < len(labels); i += 2 {
		fmt.Fprintf(&f.text, `,%s="%s"`, labels[i], labelEscapes.Replace(labels[i+1]))
	}
	fmt.Fprintf(&f.text, "} %s\n", strconv.FormatFloat(value, 'f', -1, 64))
}

func (f *family) flag(on bool, labels ...string) {
	if on {
		f.set(1, labels...)
	} else {
		f.set(0, labels...)
	}
}

func (e *exposition) bytes() []byte {
	parts := make([][]byte, len(e.families))
	for i, f := range e.families {
		parts[i] = f.text.Bytes()
	}
	return bytes.Join(parts, nil)
}

// process reports the daemon's own use of the machine, under the customary
// names. A figure that cannot be read is left out.
func (e *exposition) process(started time.Time) {
	e.gauge("go_goroutines", "Goroutines that exist.").set(float64(runtime.NumGoroutine()))
	e.gauge("process_start_time_seconds", "When the daemon started, in Unix time.").set(float64(started.Unix()))
	if open, err := os.ReadDir("/proc/self/fd"); err == nil {
		e.gauge("process_open_fds", "Open file descriptors.").set(float64(len(open)))
	}
	if statm, err := os.ReadFile("/proc/self/statm"); err == nil {
		var size, resident int64
		if _, err := fmt.Sscan(string(statm), &size, &resident); err == nil {
			e.gauge("process_resident_memory_bytes", "Resident memory.").set(float64(resident) * float64(os.Getpagesize()))
		}
	}
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil {
		e.declare("counter", "process_cpu_seconds_total", "CPU time used.").set(time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds())
	}
}
