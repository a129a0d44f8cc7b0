package pdu_test

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/agents/internal/expect"
	"github.com/picket-ha/picket/agents/pdu"
	"github.com/picket-ha/picket/internal/lab/repo"
)

// outletScript serves outlet 1 of the column $1 from the file $2, for snmpd's pass.
const outletScript = `#!/bin/sh
case "$3 $4" in
"-g $1.1" | "-n $1") printf '%s\ninteger\n%s\n' "$1.1" "$(cat "$2")" ;;
"-s $1.1") echo "$6" >"$2" ;;
esac
`

const snmpdConfig = `agentaddress udp:127.0.0.1:161
rwcommunity writer 127.0.0.1
rocommunity reader 127.0.0.1
createUser secret SHA auth-phrase AES priv-phrase
createUser strong SHA-256 auth-phrase AES priv-phrase
createUser signed MD5 auth-phrase
rwuser secret priv
rwuser strong priv
rwuser signed auth
`

// snmpd runs net-snmp's agent with one outlet in the given columns, and returns
// the file that holds its state.
func snmpd(t *testing.T, columns ...string) string {
	dir := t.TempDir()
	script, state, config := filepath.Join(dir, "outlet"), filepath.Join(dir, "state"), snmpdConfig
	for _, column := range columns {
		config += fmt.Sprintf("pass %s /bin/sh %s %[1]s %[3]s\n", column, script, state)
	}
	write(t, script, outletScript)
	write(t, filepath.Join(dir, "pdu.conf"), config)
	cmd := exec.Command(repo.Program(t, "snmpd", "snmpd"), "-f", "-Lo", "-C", "-c", filepath.Join(dir, "pdu.conf"), "-I", "pass,vacm_conf,usmConf")
	cmd.Env = append(os.Environ(), "MIBS=", "SNMP_PERSISTENT_DIR="+dir)
	log, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	for lines := bufio.NewScanner(log); !strings.HasPrefix(lines.Text(), "NET-SNMP version"); t.Log(lines.Text()) {
		if !lines.Scan() {
			t.Fatal("snmpd ended before it listened")
		}
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	return state
}

func write(t *testing.T, path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// fence starts from the state on, and checks the state that it leaves.
func fence(t *testing.T, state string, extra settings, on, after, problem string) {
	t.Helper()
	write(t, state, on)
	raw := settings{"ip": "127.0.0.1", "plug": "1", "login_timeout": "30"}
	maps.Copy(raw, extra)
	device := expect.Valid(t, pdu.Agent, raw)
	expect.Fence(t, device, problem)
	if got, _ := os.ReadFile(state); strings.TrimSpace(string(got)) != after {
		t.Fatalf("the outlet is in state %q, want %s", got, after)
	}
	fencer := agents.NewFencer(agenttest.Target(device))
	defer fencer.Close()
	if problem == "" {
		_, err := fencer.PowerOn(t.Context(), agenttest.Allow)
		if got, _ := os.ReadFile(state); err != nil || strings.TrimSpace(string(got)) != on {
			t.Fatalf("power on left state %q: %v", got, err)
		}
	}
}

func TestRackPDUOnSnmpd(t *testing.T) {
	state := snmpd(t, ".1.3.6.1.4.1.318.1.1.12.3.3.1.1.4", ".1.3.6.1.4.1.318.1.1.12.3.5.1.1.4")
	v3 := func(user, digest, password, privacy string) settings {
		s := settings{"snmp_version": "3", "login": user, "passwd": password, "snmp_auth_prot": digest}
		if privacy != "" {
			s["snmp_priv_passwd"] = privacy
		}
		return s
	}
	for name, c := range map[string]struct {
		extra   settings
		problem string
	}{
		"v1":                  {settings{"snmp_version": "1", "community": "writer"}, ""},
		"v2c":                 {settings{"community": "writer"}, ""},
		"v3 authPriv":         {v3("secret", "SHA", "auth-phrase", "priv-phrase"), ""},
		"v3 SHA-256":          {v3("strong", "SHA-256", "auth-phrase", "priv-phrase"), ""},
		"v3 authNoPriv":       {v3("signed", "MD5", "auth-phrase", ""), ""},
		"read-only community": {settings{"community": "reader"}, "denied permission"},
		"wrong community":     {settings{"community": "guess", "login_timeout": "500ms"}, "wrong community"},
		"wrong user":          {v3("nobody", "SHA", "auth-phrase", "priv-phrase"), "rejected the credentials"},
		"wrong passphrase":    {v3("secret", "SHA", "wrong-phrase", "priv-phrase"), "rejected the credentials"},
		"too low a level":     {v3("secret", "SHA", "auth-phrase", ""), "denied permission"},
	} {
		t.Run(name, func(t *testing.T) {
			after := "2"
			if c.problem != "" {
				after = "1"
			}
			fence(t, state, c.extra, "1", after, c.problem)
		})
	}
}

func TestMasterSwitchOnSnmpd(t *testing.T) {
	fence(t, snmpd(t, ".1.3.6.1.4.1.318.1.1.4.4.2.1.3"), settings{"community": "writer"}, "1", "2", "")
}

func TestAnotherMakersModelOnSnmpd(t *testing.T) {
	const status, control = ".1.3.6.1.4.1.32473.1.2", ".1.3.6.1.4.1.32473.1.4"
	state := snmpd(t, status, control)
	fence(t, state, settings{"community": "writer"}, "2", "2", "set status_oid")
	fence(t, state, settings{"community": "writer", "status_oid": status, "control_oid": control[1:],
		"state_on": "2", "state_off": "1", "turn_on": "2", "turn_off": "1"}, "2", "1", "")
}
