// Package witness votes in any number of clusters and runs none of their
// services. It needs no privileges, and links no agent or resource code.
package witness

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/quorum/gossip"
)

// Witness is the seats that one process holds, one for each file in a directory.
type Witness struct {
	configDir, stateDir string
	log                 *slog.Logger

	mu       sync.Mutex
	seats    map[string]*seat // by file
	networks map[string]*network
}

// network is a set of listening addresses, shared by the clusters that name it.
type network struct {
	*gossip.Network
	seats int
}

// New returns a witness that has no seat until Reload.
func New(configDir, stateDir string, log *slog.Logger) *Witness {
	return &Witness{configDir: configDir, stateDir: stateDir, log: log, seats: map[string]*seat{}, networks: map[string]*network{}}
}

// Reload brings the seats in line with the files. A file with an error changes
// nothing for its own cluster, or for any other.
func (w *Witness) Reload() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	entries, err := os.ReadDir(w.configDir)
	if err != nil {
		return fmt.Errorf("read the list of clusters: %w", err)
	}
	var files []string
	for _, e := range entries {
		if name := e.Name(); strings.HasSuffix(name, ".toml") && !strings.HasPrefix(name, ".") {
			files = append(files, filepath.Join(w.configDir, name))
		}
	}
	for file := range w.seats {
		if !slices.Contains(files, file) {
			w.vacate(file)
		}
	}
	// All changed seats are given up first, since one may have the port that another wants.
	var changes []change
	var errs []error
	for _, file := range files {
		c, err := w.examine(file)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", file, err))
		} else if c != nil {
			changes = append(changes, *c)
		}
	}
	// Clusters that had a seat go first, so that no new file takes their name or port.
	for _, hadSeat := range []bool{true, false} {
		for _, c := range changes {
			if (c.old != nil) != hadSeat {
				continue
			}
			if err := w.carryOut(c); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", c.file, err))
			}
		}
	}
	return errors.Join(errs...)
}

// change is a file that calls for a new seat.
type change struct {
	file      string
	old, next *config.WitnessConfig // old is nil for a file that had no seat
}

// examine reads a file. If its seat cannot take it as it runs, it vacates the
// seat and returns the change that is left to make.
func (w *Witness) examine(file string) (*change, error) {
	next, err := config.LoadWitness(file)
	if err != nil {
		return nil, err
	}
	if config.Exposed(file) {
		w.log.Warn("every user can read this file, which holds a key; take that away with chmod o-r", "file", file)
	}
	s := w.seats[file]
	if s == nil {
		return &change{file: file, next: next}, nil
	}
	if err := s.checkKeys(next); err != nil || s.update(next) {
		return nil, err
	}
	w.vacate(file)
	return &change{file: file, old: s.config, next: next}, nil
}

// carryOut takes the new seat, or else the old one again.
func (w *Witness) carryOut(c change) error {
	err := w.occupy(c.file, c.next)
	if err != nil && c.old != nil {
		return errors.Join(err, w.occupy(c.file, c.old))
	}
	return err
}

func (w *Witness) occupy(file string, c *config.WitnessConfig) error {
	for other, s := range w.seats {
		if s.config.Cluster == c.Cluster {
			return fmt.Errorf("%s is for a cluster named %q too; clusters that share a witness need different names", other, c.Cluster)
		}
	}
	key := listenKey(c)
	if w.networks[key] == nil {
		n, err := gossip.Listen(c.Listen, w.log)
		if err != nil {
			return fmt.Errorf("%w; clusters that share a port must have the same `listen` addresses", err)
		}
		w.networks[key] = &network{Network: n}
	}
	w.networks[key].seats++
	s, err := takeSeat(c, filepath.Join(w.stateDir, c.Cluster), w.networks[key].Network, w.log.With("cluster", c.Cluster))
	if err != nil {
		w.release(key)
		return err
	}
	w.seats[file] = s
	return nil
}

func listenKey(c *config.WitnessConfig) string {
	return strings.Join(slices.Sorted(slices.Values(c.Listen)), " ")
}

// vacate gives a seat up. Its state stays, so that the file can come back.
func (w *Witness) vacate(file string) {
	s := w.seats[file]
	delete(w.seats, file)
	s.close()
	w.release(listenKey(s.config))
}

func (w *Witness) release(key string) {
	n := w.networks[key]
	if n.seats--; n.seats == 0 {
		n.Close()
		delete(w.networks, key)
	}
}

// Clusters returns how many clusters the witness serves, once each has shown
// that its loop runs.
func (w *Witness) Clusters() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.seats {
		s.call(func(clock.Instant) {})
	}
	return len(w.seats)
}

// Close gives up every seat.
func (w *Witness) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for file := range w.seats {
		w.vacate(file)
	}
}
