package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/agents/ipmi/ipmitest"
	"github.com/picket-ha/picket/internal/lab/repo"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/proc"
)

type table = map[string]any

func configure(t *testing.T, program string, settings table) agents.Configured {
	t.Helper()
	values, problems := Values(settings)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return agents.Configured{Agent: Agent(program), Values: values}
}

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	// A child forked by another test meanwhile would hold the file open, and unfit to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(content))
}

const testMetadata = `<resource-agent><parameters>
<parameter name="ip" required="1" obsoletes="ipaddr"/><parameter name="ipaddr" required="1" deprecated="1"/>
<parameter name="password"/><parameter name="token_file"/><parameter name="old-name"/>
<parameter name="ipport"><content type="integer"/></parameter>
<parameter name="ssl"><content type="boolean"/></parameter>
<parameter name="mode"><content type="select"><option value="fast"/></content></parameter>
</parameters><actions><action name="off"/><action name="status"/></actions></resource-agent>`

// script makes a plug-in whose body sees its input as $input and its action as $action.
func script(t *testing.T, body string) string {
	return write(t, "fence_test", `#!/bin/sh
read -r action; action=${action#action=}; input=$(cat)
[ "$action" != metadata ] || { echo '`+testMetadata+`'; exit; }
`+body)
}

func TestConformance(t *testing.T) {
	curl := repo.Program(t, "curl", "curl")
	agenttest.Run(t, func(t *testing.T, host *agenttest.Host) agents.Configured {
		// The server answers with the shell commands that the plug-in is to end with.
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ending := "exit 0"
			switch fault := host.Fault(); {
			case fault == agenttest.Garbage:
				ending = `printf 'Status: OFF\377\033%s' "$input"; exit 7`
			case fault == agenttest.Silent:
				ending = "sleep 60"
			case fault == agenttest.Rejecting:
				ending = `echo "login failed: $input" >&2; exit 1`
			case r.URL.Path != "/status":
				host.Set(map[string]agents.Power{"/on": agents.On, "/off": agents.Off}[r.URL.Path])
			case host.Read() == agents.Off:
				ending = "exit 2"
			}
			_, _ = io.WriteString(w, ending)
		}))
		t.Cleanup(server.Close)
		program := script(t, fmt.Sprintf(`eval "$(%s -qs %s/$action || echo exit 1)"`, curl, server.URL))
		return configure(t, program, table{"ip": "bmc", "password_file": agenttest.PasswordFile(t)})
	})
}

// offAndOn checks the machine, by a means of the caller's, after each switch.
func offAndOn(t *testing.T, device agents.Configured, observe func() string, off, on string) {
	t.Helper()
	fencer := agents.NewFencer(agenttest.Target(device))
	defer fencer.Close()
	if _, _, err := fencer.PowerOff(t.Context(), agenttest.Allow); err != nil || observe() != off {
		t.Fatalf("power off: error %v, observed %q", err, observe())
	}
	if _, err := fencer.PowerOn(t.Context(), agenttest.Allow); err != nil || observe() != on {
		t.Fatalf("power on: error %v, observed %q", err, observe())
	}
}

func TestStockFenceIpmilan(t *testing.T) {
	t.Parallel()
	repo.Program(t, "/usr/sbin/fence_ipmilan", "fence-agents")
	repo.Program(t, "ipmitool", "ipmitool")
	sim := ipmitest.Start(t)
	port, _ := strconv.ParseInt(sim.Port, 10, 64)
	settings := table{"ipaddr": "127.0.0.1", "ipport": port, "lanplus": true, "cipher": int64(3), "power_wait": int64(0),
		"login_timeout": int64(60), "username": ipmitest.Admin, "password_file": agenttest.PasswordFile(t), "verbose": true}
	offAndOn(t, configure(t, "fence_ipmilan", settings), sim.Commands, "power 0", "power 0,power 1")

	settings["password_file"] = write(t, "password", "wrong-"+agenttest.Password)
	problem := agents.Check(t.Context(), configure(t, "fence_ipmilan", settings), agents.Identity{}).Problem
	if !strings.Contains(problem, "Failed") || strings.Contains(problem, agenttest.Password) || regexp.MustCompile(`\d\d:\d\d`).MatchString(problem) {
		t.Errorf("want the plug-in's words with no password and no time, got %q", problem)
	}
}

func TestStockFenceDummy(t *testing.T) {
	t.Parallel()
	state := write(t, "state", "on")
	device := configure(t, repo.Program(t, "/usr/sbin/fence_dummy", "fence-agents"), table{"status_file": state, "login_timeout": int64(60)})
	offAndOn(t, device, func() string { return read(t, state) }, "off", "on")
}

func TestTheDocumentedExample(t *testing.T) {
	page := read(t, repo.Path(t, "docs", "writing-a-plugin.md"))
	program := write(t, "fence_relay", regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(page)[1])
	relay := write(t, "value", "1\n")
	offAndOn(t, configure(t, program, table{"relay": relay}), func() string { return read(t, relay) }, "0", "1")
	mustNotConfirm(t, configure(t, program, table{"relay": relay + ".missing"}), "no relay")
}

func mustNotConfirm(t *testing.T, device agents.Configured, want string) {
	t.Helper()
	fencer := agents.NewFencer(agenttest.Target(device))
	defer fencer.Close()
	if _, _, err := fencer.PowerOff(t.Context(), agenttest.Allow); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error %v, want %q", err, want)
	}
}

func TestAPluginThatAlwaysExitsWithTwoConfirmsNothing(t *testing.T) {
	mustNotConfirm(t, configure(t, script(t, "echo usage >&2; exit 2"), table{"ip": "bmc"}), "usage")
}

func TestSecretsTravelOnStandardInputOnly(t *testing.T) {
	program := script(t, `echo "$input" >"$0.input"; { echo "$@"; env; } >"$0.rest"`)
	device := configure(t, program, table{"ip": "bmc", "old_name": "a=b", "token_file": "/its/own",
		"password_file": write(t, "password", "\ufeff"+agenttest.Password+" \r\n")})
	if health := agents.Check(t.Context(), device, agents.Identity{}); health.Problem != "" {
		t.Fatal(health.Problem)
	}
	if got, want := read(t, program+".input"), "ip=bmc\nold-name=a=b\npassword=\""+agenttest.Password+" \"\ntoken_file=/its/own"; got != want {
		t.Errorf("input %q, want %q", got, want)
	}
	if strings.Contains(read(t, program+".rest"), agenttest.Password) {
		t.Error("the password is in the arguments or the environment")
	}
}

func TestAPluginThatIsCutShortLeavesNoChild(t *testing.T) {
	program := script(t, `sleep 60 & echo $! >"$0.tmp"; mv "$0.tmp" "$0.child"; wait`)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for agents.Sleep(ctx, 5*time.Millisecond) {
			if _, err := os.Stat(program + ".child"); err == nil {
				return
			}
		}
	}()
	agents.Check(ctx, configure(t, program, table{"ip": "bmc"}), agents.Identity{})
	pid, _ := strconv.Atoi(read(t, program+".child"))
	if info, err := proc.Stat(pid); !errors.Is(err, proc.ErrGone) && !info.Zombie {
		t.Errorf("the child lives on: %+v, %v", info, err)
	}
}

func onlyProblem(problems []param.Problem, key string) bool {
	return len(problems) == 1 && problems[0].Key == key && !strings.Contains(problems[0].Error(), agenttest.Password)
}

func TestTablesAreRefusedByKey(t *testing.T) {
	for key, value := range (table{
		"password": agenttest.Password, "snmp-priv-passwd": agenttest.Password, "api_key": agenttest.Password, "passwd_script": "/bin/true",
		"password_file": "relative", "action": "on", "action_file": "/x", "missing_as_off": true, "pcmk_host_list": "a", "plug": "1\naction=on",
		"a=b": "c", "list": []any{"a"}, "power_timeout": int64(0), "login_timeout": "soon",
	}) {
		if _, problems := Values(table{key: value}); !onlyProblem(problems, key) {
			t.Errorf("%s gives %v", key, problems)
		}
	}
}

func TestMetadataRefusesByKey(t *testing.T) {
	program := script(t, "")
	for key, values := range map[string]param.Values{
		"ip":            {},
		"ipp0rt":        {"ipaddr": "bmc", "ipp0rt": "1"},
		"ipport":        {"ip": "bmc", "ipport": "one"},
		"ssl":           {"ip": "bmc", "ssl": "perhaps"},
		"mode":          {"ip": "bmc", "mode": "slow"},
		"password_file": {"ip": "bmc", "password_file": "/nonexistent", "mode": "FAST"},
	} {
		if problems := CheckHost(t.Context(), program, values); !onlyProblem(problems, key) {
			t.Errorf("%v gives %v", values, problems)
		}
	}
}

func TestUnsuitableProgramsAreRefused(t *testing.T) {
	t.Parallel()
	repo.Program(t, "/usr/sbin/fence_scsi", "fence-agents")
	for program, want := range map[string]string{
		"fence_nonexistent": "not an executable",
		"/bin/true":         "not a <resource-agent>",
		"fence_kdump":       "no status action",
		"fence_scsi":        "leaves it running",
	} {
		problems := CheckHost(t.Context(), program, param.Values{"login_timeout": "60"})
		if !onlyProblem(problems, "agent") || !strings.Contains(problems[0].Cause, want) {
			t.Errorf("%s gives %v, want %q", program, problems, want)
		}
	}
}

// A plug-in need take no flags, and one that is given some waits for its input.
func TestTheRemedyForBadMetadataCanBeRunAsGiven(t *testing.T) {
	program := write(t, "fence_test", "#!/bin/sh\nread -r line; echo \"got $line\"")
	problems := CheckHost(t.Context(), program, param.Values{"login_timeout": "60"})
	if !onlyProblem(problems, "agent") {
		t.Fatal(problems)
	}
	_, command, _ := strings.Cut(problems[0].Remedy, "try it with: ")
	if out, err := exec.Command("sh", "-c", command).Output(); string(out) != "got action=metadata\n" {
		t.Errorf("%q printed %q, %v", command, out, err)
	}
}

func FuzzNoTableAddsALineToTheInput(f *testing.F) {
	f.Add(testMetadata, "ip", "bmc")
	f.Add(testMetadata, "old-name", "x\naction=on")
	f.Add("<resource-agent>", "", "")
	f.Fuzz(func(t *testing.T, document, key, value string) {
		m, _ := parseMetadata([]byte(document))
		values, _ := Values(table{key: value})
		settings, _ := m.settings(values)
		for _, s := range settings {
			if strings.ContainsAny(s.name+protect(s.value), "\r\n") || strings.Contains(s.name, "=") || s.name == "action" {
				t.Errorf("would send %+v", s)
			}
		}
	})
}
