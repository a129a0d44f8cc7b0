//go:build bench

package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// unit says what a value counts.
type unit string

const (
	inSeconds unit = "s"
	inMiB     unit = "MiB"
	inPercent unit = "%"
)

func (u unit) format(v float64) string {
	switch {
	case u == inSeconds && v < 0.1:
		return fmt.Sprintf("%.1f ms", 1000*v)
	case u == inSeconds:
		return fmt.Sprintf("%.3f s", v)
	case u == inPercent:
		return fmt.Sprintf("%.2f%%", v)
	}
	return fmt.Sprintf("%.1f %s", v, u)
}

// figure is one quantity, measured in several runs.
type figure struct {
	Name   string    `json:"name"`
	Unit   unit      `json:"unit"`
	Values []float64 `json:"values"`
	fresh  bool      // measured by this process
}

func median[T time.Duration | float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(values)-1)/2] + sorted[len(values)/2]) / 2
}

func (f *figure) median() float64 { return median(f.Values) }

// brief is the median alone.
func (f *figure) brief() string {
	if f == nil {
		return ""
	}
	return f.Unit.format(f.median())
}

func (f *figure) String() string {
	if f == nil || slices.Min(f.Values) == slices.Max(f.Values) {
		return f.brief()
	}
	return fmt.Sprintf("%s (%s to %s)", f.brief(), f.Unit.format(slices.Min(f.Values)), f.Unit.format(slices.Max(f.Values)))
}

// recorded holds every figure so far, in the order of their first values.
var recorded struct {
	sync.Mutex
	figures []*figure
	unsaved error
}

func figuresFile() string { return filepath.Join(*outDir, "figures.json") }

// recall starts from the figures of earlier runs.
func recall() error {
	text, err := os.ReadFile(figuresFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(text, &recorded.figures)
	}
	if err != nil {
		return fmt.Errorf("read the earlier figures in %s; remove the file to start afresh: %w", figuresFile(), err)
	}
	return nil
}

// record adds a run's value to the figure of that name, in place of any that
// were recalled. It saves at once, so that an interrupted run loses nothing.
func record(name string, u unit, value float64) {
	recorded.Lock()
	defer recorded.Unlock()
	i := slices.IndexFunc(recorded.figures, func(f *figure) bool { return f.Name == name })
	if i < 0 {
		i = len(recorded.figures)
		recorded.figures = append(recorded.figures, &figure{})
	}
	f := recorded.figures[i]
	if !f.fresh {
		*f = figure{Name: name, Unit: u, fresh: true}
	}
	f.Values = append(f.Values, value)
	recorded.unsaved = save()
}

func save() error {
	text, err := json.Marshal(recorded.figures)
	if err != nil {
		return err
	}
	draft := figuresFile() + ".new"
	if err := os.WriteFile(draft, text, 0o644); err != nil {
		return err
	}
	// Renaming over a file would make ext4 write it out, in another lab's failover.
	if err := os.Remove(figuresFile()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(draft, figuresFile())
}

// find returns the figure of that name, whichever test made it, or nil.
func find(name string) *figure {
	for _, f := range recorded.figures {
		if name != "" && strings.HasSuffix("/"+f.Name, "/"+name) {
			return f
		}
	}
	return nil
}
