// Package ipmitest runs OpenIPMI's ipmi_sim on loopback, as a BMC that shares
// no code with Picket.
package ipmitest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

// The simulator's accounts, both with agenttest.Password, and its system GUID.
const (
	Admin  = "admin"
	Viewer = "viewer" // may read the power and not switch it
	GUID   = "a1a2a3a4-b1b2-c1c2-d1d2-e1e2e3e4e5e6"
)

const config = `name "test"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 %[1]s
  priv_limit admin
  allowed_auths_user md5 straight
  allowed_auths_operator md5 straight
  allowed_auths_admin none md5 straight
  guid %[2]s
  %[3]s
endlan
chassis_control "sh chassis"
user 2 true "admin" %[4]q admin 60 md5 straight
user 3 true "viewer" %[4]q user 60 md5
`

// The last power command in the record is the state of the power.
const chassis = `case $1 in
get) echo "power:$(grep ^power record | tail -n 1 | cut -c 7)" ;;
set) echo "$2 $3" >>record ;;
esac
`

// Simulator is a running BMC whose machine starts powered on.
type Simulator struct {
	Port string
	t    testing.TB
	dir  string
}

// Start runs a simulator until the test ends. Settings are added to its LAN section.
func Start(t testing.TB, settings ...string) Simulator {
	t.Helper()
	program := repo.Program(t, "ipmi_sim", "openipmi")
	s := Simulator{Port: freePort(t), t: t, dir: t.TempDir()}
	for name, content := range map[string]string{
		"lan.conf": fmt.Sprintf(config, s.Port, strings.ReplaceAll(GUID, "-", ""), strings.Join(settings, "\n"), agenttest.Password),
		"commands": "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n",
		"chassis":  chassis,
		"record":   "power 1\n",
	} {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), program, "--nostdio", "--nopersist", "-s", ".", "-c", "lan.conf", "-f", "commands")
	cmd.Dir, cmd.Stderr = s.dir, os.Stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	s.awaitPong()
	return s
}

func freePort(t testing.TB) string {
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	return strconv.Itoa(socket.LocalAddr().(*net.UDPAddr).Port)
}

func (s Simulator) awaitPong() {
	ping := []byte{6, 0, 0xff, 6, 0, 0, 0x11, 0xbe, 0x80, 0, 0, 0}
	socket, err := net.Dial("udp", "127.0.0.1:"+s.Port)
	if err != nil {
		s.t.Fatal(err)
	}
	defer socket.Close()
	for giveUp := time.Now().Add(30 * time.Second); time.Now().Before(giveUp); time.Sleep(5 * time.Millisecond) {
		_ = socket.SetDeadline(time.Now().Add(time.Second))
		_, _ = socket.Write(ping) // a failure shows in the read
		if _, err := socket.Read(make([]byte, 64)); err == nil {
			return
		}
	}
	s.t.Fatal("ipmi_sim does not answer")
}

// Commands is the simulator's own record of what it was told, such as "power 0,power 1".
func (s Simulator) Commands() string {
	record, err := os.ReadFile(filepath.Join(s.dir, "record"))
	if err != nil {
		s.t.Fatal(err)
	}
	return strings.Join(strings.Split(strings.TrimSpace(string(record)), "\n")[1:], ",")
}
