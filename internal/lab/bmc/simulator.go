package bmc

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/picket-ha/picket/internal/lab"
)

// Each run of ipmi_sim has these in a directory of its own. The shell of a run
// that was killed would otherwise take a reply meant for the next, and hang that.
const (
	lanFile      = "/lan.conf"
	commandFile  = "/bmc.emu"
	chassisFile  = "/chassis.sh"
	requestsPipe = "/requests"
	repliesPipe  = "/replies"
)

const lanConfig = `name "bmc"
set_working_mc 0x20
startlan 1
  addr %s %d
  priv_limit admin
  allowed_auths_admin md5
  guid a123456789abcdefa123456789abcdef
endlan
chassis_control ". %s; chassis"
user 2 true %q %q admin 60 md5
`

const emulatorCommands = `mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
mc_enable 0x20
`

// ipmi_sim starts a shell for each chassis request, one at a time. That is on
// the path of every failover, so the shell starts no program of its own.
const chassisScript = `chassis() {
	echo "$*" >%s
	read -r reply <%s
	echo "$reply"
	[ "$reply" != unsupported ]
}
`

func (b *BMC) startSimulator(password string) (stop func(), err error) {
	var requests, replies *os.File
	var dir string
	err = b.Host.Do(func() (err error) {
		if dir, err = os.MkdirTemp("/run", "bmc"); err != nil {
			return err
		}
		var requestsErr, repliesErr error
		requests, requestsErr = newPipe(dir + requestsPipe)
		replies, repliesErr = newPipe(dir + repliesPipe)
		return errors.Join(requestsErr, repliesErr,
			os.WriteFile(dir+lanFile, fmt.Appendf(nil, lanConfig, firmwareAddr.Addr(), firmwareAddr.Port(), dir+chassisFile, Username, password), 0o600),
			os.WriteFile(dir+commandFile, []byte(emulatorCommands), 0o600),
			os.WriteFile(dir+chassisFile, fmt.Appendf(nil, chassisScript, dir+requestsPipe, dir+repliesPipe), 0o600))
	})
	var process *lab.Process
	if err == nil {
		process, err = b.Host.Start(lab.Program{Argv: []string{
			"ipmi_sim", "--nostdio", "--nopersist", "--state-dir", "/run", "--config-file", dir + lanFile, "--command-file", dir + commandFile,
		}})
	}
	if errors.Is(err, exec.ErrNotFound) {
		err = fmt.Errorf("%w: install the Debian package openipmi", err)
	}
	if err != nil {
		requests.Close()
		replies.Close()
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer replies.Close()
		for lines := bufio.NewScanner(requests); lines.Scan(); {
			fmt.Fprintln(replies, b.answerChassis(lines.Text()))
		}
	}()
	return func() {
		process.Kill()
		requests.Close()
		<-done
	}, nil
}

// newPipe makes a named pipe and holds both its ends, so that a
// shell's open never blocks and its close is no end of file.
func newPipe(path string) (*os.File, error) {
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

func (b *BMC) answerChassis(request string) string {
	switch request {
	case "get power":
		if b.server.Powered() {
			return "power:1"
		}
		return "power:0"
	case "set power 0", "set power 1":
		b.setPower(request == "set power 1")
		return ""
	}
	return "unsupported"
}
