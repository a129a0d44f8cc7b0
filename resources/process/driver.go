package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/proc"
	"github.com/picket-ha/picket/resources"
)

// The files of the resource's run directory.
const (
	keeperFile = "keeper" // a symbolic link, which is made in one step, to the keeper's ID
	endedFile  = "ended"  // how the program ended
	cleanFile  = "clean"  // the keeper saw the last descendant end
)

// killTime is what a stop is given beyond the grace.
const killTime = 20 * time.Second

type driver struct {
	resources.Host
	values  param.Values
	started chan struct{} // tells Watch of a new keeper
	reaping sync.Mutex
}

func newDriver(h resources.Host, v param.Values) resources.Driver {
	return &driver{Host: h, values: v, started: make(chan struct{}, 1)}
}

func (d *driver) Timing(context.Context) (resources.Timing, error) {
	return resources.Timing{Stop: d.values.Duration("stop_grace") + killTime}, nil
}

func (d *driver) file(name string) string { return filepath.Join(d.RunDir, name) }

func (d *driver) logFile() string { return filepath.Join(d.StateDir, "output.log") }

// keeper returns the keeper on record, or fs.ErrNotExist.
func (d *driver) keeper() (proc.ID, error) {
	text, err := os.Readlink(d.file(keeperFile))
	if err != nil {
		return proc.ID{}, err
	}
	return proc.ParseID(text)
}

// runs reports whether the keeper does, and reaps it if not. It may be this
// process's child without this driver having started it, as after a re-exec.
func (d *driver) runs(keeper proc.ID) (bool, error) {
	d.reaping.Lock()
	defer d.reaping.Unlock()
	info, err := proc.Stat(keeper.PID)
	if err != nil && !errors.Is(err, proc.ErrGone) {
		return false, err
	}
	if info.ID == keeper && info.Zombie && info.Parent == os.Getpid() {
		_, _ = unix.Wait4(keeper.PID, nil, unix.WNOHANG, nil)
	}
	return info.ID == keeper && !info.Zombie, nil
}

func (d *driver) Probe(context.Context) (resources.State, error) {
	keeper, err := d.keeper()
	if errors.Is(err, fs.ErrNotExist) {
		return resources.Stopped, nil
	}
	if err != nil {
		return resources.Unknown, err
	}
	runs, err := d.runs(keeper)
	if err != nil {
		return resources.Unknown, err
	}
	if how, err := os.ReadFile(d.file(endedFile)); err == nil {
		return resources.Unknown, fmt.Errorf("the program %s; its output is in %s", how, d.logFile())
	}
	if !runs {
		return resources.Unknown, errors.New("the program's keeper was killed")
	}
	return resources.Active, nil
}

func (d *driver) Watch(ctx context.Context, changed func()) {
	for {
		if keeper, err := d.keeper(); err == nil && keeper.Wait(ctx) == nil {
			_, _ = d.runs(keeper)
			changed()
		}
		select {
		case <-ctx.Done():
			return
		case <-d.started:
		}
	}
}

func (d *driver) Start(ctx context.Context, g resources.Grant) error {
	if state, _ := d.Probe(ctx); state == resources.Active {
		return nil
	}
	if err := d.Stop(ctx, true); err != nil {
		return err
	}
	o, err := newOrder(d.values)
	if err != nil {
		return err
	}
	o.RunDir, o.LogFile = d.RunDir, d.logFile()
	o.Env = append(o.Env, "PICKET_TOKEN="+strconv.FormatUint(g.Token, 10), "PICKET_SERVICE="+d.Service, "PICKET_NODE="+d.Node)
	if err := d.launch(ctx, o); err != nil {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		return errors.Join(err, d.Stop(cleanup, true))
	}
	return nil
}

// launch starts a keeper, which starts nothing until it is on record.
func (d *driver) launch(ctx context.Context, o order) error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "keeper"), os.NewFile(uintptr(ends[1]), "daemon")
	defer ours.Close()
	cmd := &exec.Cmd{
		Path:        "/proc/self/exe", // still this program after an upgrade has replaced its file
		Args:        []string{keeperName, d.Service},
		Env:         []string{"GOMAXPROCS=1"},
		Dir:         "/",
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	_, err = proc.StartHeld(cmd, func(id proc.ID) error { return os.Symlink(id.String(), d.file(keeperFile)) })
	theirs.Close()
	if err != nil {
		return fmt.Errorf("start a keeper: %w", err)
	}
	_ = cmd.Process.Release() // runs reaps it
	select {
	case d.started <- struct{}{}:
	default:
	}

	defer context.AfterFunc(ctx, func() { _ = ours.SetDeadline(time.Now()) })()
	if err := json.NewEncoder(ours).Encode(o); err != nil {
		return fmt.Errorf("instruct the keeper: %w", err)
	}
	var refusal string
	switch err := json.NewDecoder(ours).Decode(&refusal); {
	case errors.Is(err, io.EOF):
		return errors.New("the keeper ended without starting the program")
	case err != nil:
		return fmt.Errorf("wait for the keeper: %w", err)
	case refusal != "":
		return errors.New(refusal)
	}
	return nil
}

func (d *driver) Stop(ctx context.Context, urgent bool) error {
	keeper, err := d.keeper()
	if err == nil {
		err = d.end(ctx, keeper, urgent)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		return err
	}
	for _, name := range []string{keeperFile, endedFile, cleanFile} {
		if err := os.Remove(d.file(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// end returns nil once the keeper and everything that it kept are gone.
func (d *driver) end(ctx context.Context, keeper proc.ID, urgent bool) error {
	ask := func(ctx context.Context, sig unix.Signal) error {
		for { // a keeper that is only just starting may not be listening yet
			if err := errors.Join(keeper.Signal(sig), keeper.Signal(unix.SIGCONT)); err != nil {
				return err
			}
			moment, cancel := context.WithTimeout(ctx, time.Second)
			err := keeper.Wait(moment)
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
				return err
			}
		}
	}
	if !urgent {
		grace, cancel := context.WithTimeout(ctx, d.values.Duration("stop_grace"))
		defer cancel()
		if ask(grace, askToStop) != nil && ctx.Err() == nil {
			d.Note(fmt.Sprintf("%s: still running %v after SIG%s; killing it", d.Resource, d.values.Duration("stop_grace"), d.values.String("stop_signal")))
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if err := ask(ctx, askToKill); err != nil {
		return fmt.Errorf("the program or one of its descendants outlives SIGKILL: %w", err)
	}
	if _, err := d.runs(keeper); err != nil {
		return err
	}
	if _, err := os.Stat(d.file(cleanFile)); err == nil {
		return nil
	}
	_, err := proc.KillAll(ctx, func(all []proc.Info) []proc.Info { return orphansOf(keeper, all) })
	return err
}
