// Package daemon runs a member as a process, picketd or picket-witness: it logs
// the cluster's events, keeps running under pressure, talks to systemd, and
// replaces itself in place.
package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/quorum"
)

// niceness outweighs dozens of busy processes. Real-time scheduling is not used:
// Go's threads spin while they wait for one another.
const niceness = -15

// Prioritize keeps the process running when the host is short of CPU or memory,
// as far as it is permitted to.
func Prioritize(log *slog.Logger) {
	try := func(what string, err error) {
		if err != nil {
			log.Info("not permitted to "+what+"; heavy load may then look like a pause", "error", err)
		}
	}
	try("raise the priority", renice())
	try("opt out of the OOM killer", os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0))
	// Pages are locked as they are first used, so unused code costs nothing.
	try("lock memory", unix.Mlockall(unix.MCL_CURRENT|unix.MCL_FUTURE|unix.MCL_ONFAULT))
}

// renice sets every thread, since Linux keeps a priority for each. Later threads inherit it.
func renice() error {
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		if id, _ := strconv.Atoi(thread.Name()); err == nil {
			err = unix.Setpriority(unix.PRIO_PROCESS, id, niceness)
		}
	}
	return err
}

// Signals delivers SIGHUP, which means reload, and SIGTERM and SIGINT, which mean stop.
func Signals() <-chan os.Signal {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGTERM, syscall.SIGINT)
	// A log reader that goes away must not take the daemon with it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signals
}

// notify tells systemd, if it is listening.
func notify(state string) { _, _ = systemd.SdNotify(false, state) }

// Stopping tells systemd that the daemon is shutting down.
func Stopping() { notify(systemd.SdNotifyStopping) }

// Ready tells systemd that the daemon runs, and then until ctx ends feeds
// systemd's watchdog each time that roundTrip, through the main loop, returns.
func Ready(ctx context.Context, roundTrip func()) {
	notify(systemd.SdNotifyReady)
	timeout, _ := systemd.SdWatchdogEnabled(false)
	if timeout == 0 {
		return
	}
	go func() {
		ticker := time.NewTicker(timeout / 4)
		defer ticker.Stop()
		for ctx.Err() == nil {
			roundTrip()
			notify(systemd.SdNotifyWatchdog)
			<-ticker.C
		}
	}()
}

// Replace runs the program that is now installed, in this process. It returns
// only with an error.
func Replace() error {
	path, err := os.Executable()
	if err == nil {
		notify(systemd.SdNotifyReloading)
		// Otherwise a second reload would kill the new program before it listens for one.
		signal.Ignore(syscall.SIGHUP)
		err = syscall.Exec(path, os.Args, os.Environ())
	}
	return fmt.Errorf("run the installed program: %w", err)
}

// Replaced reports whether the program on disk is no longer the one that runs.
func Replaced() bool {
	path, _ := os.Executable()
	running, err1 := os.Stat("/proc/self/exe")
	installed, err2 := os.Stat(path)
	return err1 == nil && err2 == nil && !os.SameFile(running, installed)
}

// Key returns a transport key as a member's loop takes it.
func Key(k config.TransportKey) quorum.Key { return quorum.Key{ID: k.ID(), Secret: k.Bytes()} }
