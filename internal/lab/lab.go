// Package lab builds a few Linux hosts and their networks out of namespaces,
// breaks them on request, and watches from outside. The demo, the end-to-end
// tests and the benchmarks share it.
//
// A lab lives inside a sandbox (see that package), so it is connected to
// nothing and vanishes with its process. Labs are independent of one another,
// and every method may be called from any goroutine.
//
// Faults and power switches return no error. If the lab itself fails to carry
// one out, Wait and Close report it.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/picket-ha/picket/internal/lab/sandbox"
)

// Options describe a lab. The zero value is one IPv4 link, held in memory.
type Options struct {
	Links int  // networks that join the hosts, besides Management; at least 1
	IPv6  bool // give every interface an IPv6 address too
	// Dir is where the hosts' disks go. The default is memory, where a sync
	// costs nothing and an interrupted run leaves nothing behind.
	Dir string
	// Programs are paths of executables to put on every host's PATH.
	Programs []string
}

// Lab is a set of hosts and the switches between them.
type Lab struct {
	opts     Options
	dir      string
	fabric   *fabric
	observer *observer

	mu       sync.Mutex
	hosts    []*Host
	cleanups []func()
	err      error
}

// New makes a lab with no hosts. The program must have called Init, and be
// running in a sandbox.
func New(opts Options) (_ *Lab, err error) {
	if !sandbox.Inside() {
		return nil, errors.New("a lab needs a sandbox: call labtest.Main from TestMain")
	}
	opts.Links = max(opts.Links, 1)
	l := &Lab{opts: opts}
	defer func() {
		if err != nil {
			err = errors.Join(err, l.Close())
		}
	}()
	if l.dir, err = os.MkdirTemp(cmp.Or(opts.Dir, sandbox.Scratch), "lab"); err != nil {
		return nil, err
	}
	l.Defer(func() { l.Check(os.RemoveAll(l.dir)) })
	if l.fabric, err = newFabric(append(l.Links(), Management)); err != nil {
		return nil, fmt.Errorf("build the switches: %w", err)
	}
	l.Defer(l.fabric.close)
	if l.observer, err = newObserver(l.fabric, l.Check); err != nil {
		return nil, fmt.Errorf("watch addresses: %w", err)
	}
	l.Defer(l.observer.close)
	return l, nil
}

// Links lists the networks other than Management.
func (l *Lab) Links() []Network {
	links := make([]Network, l.opts.Links)
	for i := range links {
		links[i] = Network(i)
	}
	return links
}

// Hosts lists the hosts in the order they were added.
func (l *Lab) Hosts() []*Host {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.hosts)
}

// Defer has Close call f, before anything that was set up earlier goes away.
func (l *Lab) Defer(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cleanups = append(l.cleanups, f)
}

// Check records err, unless it is nil, as a failure of the lab itself.
func (l *Lab) Check(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = errors.Join(l.err, err)
}

func (l *Lab) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Close kills the hosts, removes their disks, and returns every failure of the
// lab itself.
func (l *Lab) Close() error {
	l.mu.Lock()
	cleanups := l.cleanups
	l.cleanups = nil
	l.mu.Unlock()
	for _, f := range slices.Backward(cleanups) {
		f()
	}
	return l.failure()
}

// Wait polls until ready returns nil. If ctx ends first, the error holds what
// ready last said.
func (l *Lab) Wait(ctx context.Context, ready func() error) error {
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := ready()
		if failure := l.failure(); failure != nil {
			return fmt.Errorf("the lab failed: %w", failure)
		}
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", err)
		case <-time.After(pause):
		}
	}
}

// DumpLogs writes the end of each host's log to w.
func (l *Lab) DumpLogs(w io.Writer) {
	const tail = 32 << 10
	for _, h := range l.Hosts() {
		log := h.Log()
		fmt.Fprintf(w, "----- %s -----\n%s", h.Name, log[max(0, len(log)-tail):])
	}
}
