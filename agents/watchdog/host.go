package watchdog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/param"
)

const (
	sysfs           = "/sys"
	softdogIdentity = "Software Watchdog"
	ipmiIdentity    = "IPMI"
)

// Params are the settings of a watchdog level.
var Params = []param.Spec{
	{Name: "device", Default: "/dev/watchdog", Help: "The watchdog device"},
	{Name: "timeout", Type: param.Duration, Default: "10s", Help: "How long the host lives once the watchdog is no longer fed"},
}

// CheckHost finds what would keep the watchdog from resetting this host. It
// never opens the device, since that would start it.
func CheckHost(v param.Values) []param.Problem {
	var problems []param.Problem
	if v.Duration("timeout") < time.Second {
		problems = append(problems, param.Problem{Key: "timeout",
			Cause: "watchdogs count in whole seconds", Remedy: "give 1s or more"})
	}
	if _, err := inspect(sysfs, v.String("device")); err != nil {
		problems = append(problems, param.Problem{Key: "device",
			Cause: err.Error(), Remedy: "load a watchdog driver that resets this host, and name its device"})
	}
	return problems
}

// device is what can be learnt of a watchdog without opening it.
type device struct {
	running bool
}

// inspect refuses a path that is no watchdog, or one that would not reset the host.
func inspect(sys, path string) (device, error) {
	var st unix.Stat_t
	if err := unix.Stat(path, &st); err != nil {
		return device{}, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	if st.Mode&unix.S_IFMT != unix.S_IFCHR {
		return device{}, fmt.Errorf("%s is not a character device", path)
	}
	return inspectNumber(sys, unix.Major(st.Rdev), unix.Minor(st.Rdev))
}

func inspectNumber(sys string, major, minor uint32) (device, error) {
	number := fmt.Sprintf("%d:%d", major, minor)
	dir := filepath.Join(sys, "dev/char", number)
	if number == "10:130" { // /dev/watchdog: watchdog0, or a driver older than the class
		dir = filepath.Join(sys, "class/watchdog/watchdog0")
	} else if class, _ := os.Readlink(filepath.Join(dir, "subsystem")); filepath.Base(class) != "watchdog" {
		return device{}, fmt.Errorf("device %s is not a watchdog", number)
	}
	switch attribute(dir, "identity") {
	case softdogIdentity:
		if softdogSpares(kernelLog()) {
			return device{}, errors.New("softdog is loaded with soft_noboot and would not reset the host")
		}
	case "": // ipmi_watchdog is not in the class
		if attribute(sys, "module/ipmi_watchdog/parameters/action") == "none" {
			return device{}, errors.New("ipmi_watchdog is loaded with action=none and would not reset the host")
		}
	}
	return device{running: attribute(dir, "state") == "active"}, nil
}

// attribute returns "" for what this kernel does not publish.
func attribute(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(text))
}

// softdogSpares reads soft_noboot from the driver's latest greeting, the only
// place where the kernel shows it.
func softdogSpares(log string) bool {
	const greeting = "softdog: initialized. soft_noboot="
	at := strings.LastIndex(log, greeting)
	return at >= 0 && !strings.HasPrefix(log[at+len(greeting):], "0")
}

// kernelLog returns "" if this process may not read the log.
func kernelLog() string {
	size, err := unix.Klogctl(unix.SYSLOG_ACTION_SIZE_BUFFER, nil)
	if err != nil {
		return ""
	}
	log := make([]byte, 2*size) // lines are longer than they are stored
	n, err := unix.Klogctl(unix.SYSLOG_ACTION_READ_ALL, log)
	if err != nil {
		return ""
	}
	return string(log[:n])
}

// checkOptions judges the capabilities that a driver declares.
func checkOptions(identity string, options uint32) error {
	if options&unix.WDIOF_ALARMONLY != 0 {
		return errors.New("this watchdog only raises an alarm and would not reset the host; use another")
	}
	// ipmi_watchdog has magic close without declaring it.
	if options&unix.WDIOF_MAGICCLOSE == 0 && identity != ipmiIdentity {
		return errors.New("this watchdog stops when the program that feeds it dies; use one with magic close")
	}
	return nil
}
