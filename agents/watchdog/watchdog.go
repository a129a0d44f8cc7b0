// Package watchdog drives a Linux watchdog device, which resets its host unless
// it is fed. When to arm, feed and disarm it is for the caller to decide.
package watchdog

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// ErrNoWayOut means that the driver keeps the watchdog running once it is armed.
var ErrNoWayOut = errors.New("the watchdog cannot be stopped (nowayout): the host resets unless it is armed and fed again")

var errClosed = errors.New("the watchdog is closed")

// Watchdog is a running watchdog. It is not safe for concurrent use.
type Watchdog struct {
	fd      int // raw, so that no finalizer closes it; -1 once closed
	timeout time.Duration
}

// Arm starts the watchdog, or takes over one that was left running, and feeds
// it. The timeout is rounded up to whole seconds and the driver may change it
// further: only Timeout may be relied on.
//
// If Arm fails, a watchdog that was running before is left running.
func Arm(path string, timeout time.Duration) (*Watchdog, error) {
	if timeout <= 0 {
		return nil, fmt.Errorf("arm %s: the timeout must be positive", path)
	}
	found, err := inspect(sysfs, path)
	if err != nil {
		return nil, fmt.Errorf("arm %s: %w", path, err)
	}
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.EBUSY) {
		return nil, fmt.Errorf("arm %s: another program holds it; stop sbd or watchdog, or unset systemd's RuntimeWatchdogSec: %w", path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("arm %s: %w", path, err)
	}
	w := &Watchdog{fd: fd}
	if err := w.configure(timeout); err != nil {
		if found.running {
			w.Abandon()
		} else {
			err = errors.Join(err, w.Disarm())
		}
		return nil, fmt.Errorf("arm %s: %w", path, err)
	}
	return w, nil
}

func (w *Watchdog) configure(timeout time.Duration) error {
	info, err := unix.IoctlGetWatchdogInfo(w.fd)
	if err != nil {
		return fmt.Errorf("identify the driver: %w", err)
	}
	if err := checkOptions(unix.ByteSliceToString(info.Identity[:]), info.Options); err != nil {
		return err
	}
	return w.SetTimeout(timeout)
}

// SetTimeout changes the timeout, with the rounding of Arm, and feeds the watchdog.
func (w *Watchdog) SetTimeout(timeout time.Duration) error {
	seconds := int((timeout + time.Second - 1) / time.Second)
	// A driver with a fixed timeout is usable, since the real one is read back.
	err := unix.IoctlSetPointerInt(w.fd, unix.WDIOC_SETTIMEOUT, seconds)
	if err != nil && !errors.Is(err, unix.EOPNOTSUPP) && !errors.Is(err, unix.ENOTTY) {
		return fmt.Errorf("the driver refuses a timeout of %d s; choose another: %w", seconds, err)
	}
	actual, err := unix.IoctlGetUint32(w.fd, unix.WDIOC_GETTIMEOUT)
	if err != nil {
		return fmt.Errorf("read the timeout back: %w", err)
	}
	if actual == 0 {
		return errors.New("the driver does not know its timeout; use another watchdog")
	}
	w.timeout = time.Duration(actual) * time.Second
	return w.Feed()
}

// Timeout is how long the host lives after a feeding, as the driver reports it.
func (w *Watchdog) Timeout() time.Duration { return w.timeout }

// Feed restarts the countdown.
func (w *Watchdog) Feed() error {
	if w.fd < 0 {
		return errClosed
	}
	// A write works with every driver, unlike WDIOC_KEEPALIVE, and withdraws
	// any earlier magic character.
	if _, err := unix.Write(w.fd, []byte{0}); err != nil {
		return fmt.Errorf("feed the watchdog: %w", err)
	}
	return nil
}

// Disarm stops the watchdog and closes it. After an error it is closed too, and
// must be taken to be running.
func (w *Watchdog) Disarm() error {
	if w.fd < 0 {
		return errClosed
	}
	defer w.Abandon()
	// The magic close alone says nothing when the driver ignores it.
	err := unix.IoctlSetPointerInt(w.fd, unix.WDIOC_SETOPTIONS, unix.WDIOS_DISABLECARD)
	if errors.Is(err, unix.EBUSY) {
		return ErrNoWayOut
	}
	if _, err := unix.Write(w.fd, []byte{'V'}); err != nil {
		return fmt.Errorf("disarm the watchdog: %w", err)
	}
	return nil
}

// Abandon closes the watchdog and leaves it running. The kernel takes the close
// for one last feeding, as it does the death of the process.
func (w *Watchdog) Abandon() {
	if w.fd >= 0 {
		_ = unix.Close(w.fd) // the descriptor is released whatever close returns
		w.fd = -1
	}
}
