package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/picket-ha/picket/internal/lab/sandbox"
)

// The lab has no programs of its own. It runs the current executable again,
// under a name that says which role to play.
const (
	initRole = "lab-init"
	echoRole = "lab-echo"
)

// Init must be the first call of any program that uses a lab. It returns at
// once, unless the lab started this process to play one of its roles.
func Init() {
	sandbox.Init()
	var err error
	switch filepath.Base(os.Args[0]) {
	case initRole:
		err = runInit()
	case echoRole:
		err = runEcho()
	default:
		return
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
	os.Exit(1)
}

// bootSpec is the first request to a host's init.
type bootSpec struct {
	Name     string
	DiskRoot string
	Disks    []string
	Programs []string
}

// runInit is a host's first process. It reads a bootSpec, then signals to send
// to everything else, and answers each with an error's text or an empty string.
func runInit() error {
	if os.Getpid() != 1 {
		return errors.New("not the first process of a lab host")
	}
	// With SIGCHLD ignored, the kernel reaps the orphans that init inherits.
	signal.Ignore(syscall.SIGCHLD, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var spec bootSpec
	if err := requests.Decode(&spec); err != nil {
		return err
	}
	result := errors.Join(syscall.Sethostname([]byte(spec.Name)), mountHost(spec))
	for {
		var reply string
		if result != nil {
			reply = result.Error()
		}
		if err := replies.Encode(reply); err != nil {
			return err
		}
		var sig syscall.Signal
		if err := requests.Decode(&sig); err != nil {
			return err
		}
		// From the init of a PID namespace, -1 is every other process in it.
		if result = syscall.Kill(-1, sig); errors.Is(result, syscall.ESRCH) {
			result = nil
		}
	}
}
