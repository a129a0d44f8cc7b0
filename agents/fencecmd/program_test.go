package fencecmd

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/agents/ec2"
	"github.com/picket-ha/picket/agents/ec2/ec2test"
	"github.com/picket-ha/picket/agents/ipmi"
	"github.com/picket-ha/picket/agents/ipmi/ipmitest"
	"github.com/picket-ha/picket/agents/pdu"
	"github.com/picket-ha/picket/agents/pdu/pdutest"
	"github.com/picket-ha/picket/agents/redfish"
	"github.com/picket-ha/picket/agents/redfish/redfishtest"
	"github.com/picket-ha/picket/internal/param"
)

var (
	ipmiProgram    = Program{Agent: ipmi.LikeIpmilan(), Diag: true}
	redfishProgram = Program{Agent: redfish.LikeStock(), Diag: true}
	ec2Program     = Program{Agent: ec2.Agent}
	pduProgram     = Program{Agent: pdu.Agent}
)

func TestMain(m *testing.M) {
	ec2test.Isolate()
	os.Exit(m.Run())
}

// expect runs a program with input that is either flags or space-separated
// name=value lines. Its output must hold want, and never the password.
func expect(t *testing.T, p Program, input string, status int, want string) string {
	t.Helper()
	var args []string
	if strings.HasPrefix(input, "-") {
		args = strings.Fields(input)
	}
	var out strings.Builder
	got := p.Run(t.Context(), args, strings.NewReader(strings.ReplaceAll(input, " ", "\n")), &out, &out)
	if got != status || !strings.Contains(out.String(), want) || strings.Contains(out.String(), agenttest.Password) {
		t.Errorf("%s %s\nexits with %d and prints %q\nwant %d and %q", p.name(), input, got, out.String(), status, want)
	}
	return out.String()
}

// rig is a program with a device to talk to. The password is the last word of its input.
type rig struct {
	Program
	input string
}

const patient = "login_timeout=30 power_timeout=30 "

func ipmiRig(sim ipmitest.Simulator) rig {
	return rig{ipmiProgram, patient + "ipmitool_timeout=5 lanplus=1 ipaddr=127.0.0.1 ipport=" + sim.Port + " login=admin passwd=" + agenttest.Password}
}

func listenTCP(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func redfishRig(t *testing.T, host *agenttest.Host, trust string) rig {
	l := listenTCP(t)
	t.Cleanup(redfishtest.Serve(l, &redfishtest.BMC{Username: "admin", Password: agenttest.Password, Read: host.Read, Set: host.Set, Fault: host.Fault}).Close)
	return rig{redfishProgram, patient + trust + " ip=" + l.Addr().String() + " username=admin password=" + agenttest.Password}
}

func ec2Rig(t *testing.T, host *agenttest.Host) rig {
	server := ec2test.Serve(listenTCP(t), &ec2test.API{Instances: map[string]ec2test.Instance{"i-0a": {Read: host.Read, Set: host.Set}}, Fault: host.Fault})
	t.Cleanup(server.Close)
	return rig{ec2Program, patient + "port=i-0a region=eu-west-1 endpoint=" + server.URL + " access_key=" + ec2test.AccessKey + " secret_key=" + agenttest.Password}
}

func pduRig(t *testing.T, hosts ...*agenttest.Host) rig {
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	fake := &pdutest.PDU{Community: agenttest.Password, Fault: hosts[0].Fault}
	for i, host := range hosts {
		fake.Outlets = append(fake.Outlets, pdutest.Outlet{Name: "node" + strconv.Itoa(i+1), Read: host.Read, Set: host.Set})
	}
	go fake.Serve(socket)
	return rig{pduProgram, patient + "plug=1 ip=127.0.0.1 ipport=" + strconv.Itoa(socket.LocalAddr().(*net.UDPAddr).Port) + " community=" + agenttest.Password}
}

func TestEveryActionOnEveryAgent(t *testing.T) {
	for _, r := range []rig{ipmiRig(ipmitest.Start(t)), redfishRig(t, &agenttest.Host{}, "ssl_insecure=1"), ec2Rig(t, &agenttest.Host{}), pduRig(t, &agenttest.Host{})} {
		log := filepath.Join(t.TempDir(), "log")
		input := "nodename=a pcmk_host_list=a verbose_level=9 debug_file=" + log + " " + r.input
		for _, step := range []struct {
			action string
			status int
			want   string
		}{
			{"validate-all", 0, ""}, {"status", 0, "Status: ON"}, {"off", 0, "Success: Powered OFF"}, {"STATUS", 2, "Status: OFF"},
			{"monitor", 0, ""}, {"off", 0, "Success"}, {"on", 0, "Success: Powered ON"}, {"on", 0, "Success"},
			{"reboot", 0, "Success: Rebooted"}, {"status", 0, "Status: ON"}, {"dance", 1, "action: "}, {"", 1, "action: "},
		} {
			expect(t, r.Program, input+" action="+step.action, step.status, step.want)
		}
		if logged, _ := os.ReadFile(log); !strings.Contains(string(logged), "reads") || strings.Contains(string(logged), agenttest.Password) {
			t.Errorf("the debug file holds %q", logged)
		}
	}
}

func TestAFailureIsNeverOffAndShowsNoPassword(t *testing.T) {
	t.Parallel()
	host := &agenttest.Host{}
	host.SetFault(agenttest.Rejecting)
	wrongPassword := ipmiRig(ipmitest.Start(t))
	wrongPassword.input += "x"
	for _, r := range []rig{wrongPassword, redfishRig(t, host, "ssl_insecure=1"), ec2Rig(t, host), pduRig(t, host)} {
		for _, action := range []string{"status", "monitor", "off", "reboot", "on"} {
			expect(t, r.Program, r.input+" verbose=1 login_timeout=0.1 power_timeout=0.1 retry_on=0 action="+action, 1, "the device")
		}
	}
	for _, mistake := range []string{"-a bmc " + agenttest.Password, "-X" + agenttest.Password, "--pasword=" + agenttest.Password,
		"---" + agenttest.Password, "ip=bmc " + agenttest.Password, "pasword=" + agenttest.Password, "ip=bmc lanplus=1 hexadecimal_kg=" + agenttest.Password} {
		expect(t, ipmiProgram, mistake, 1, "fence_picket_ipmi: ")
	}
}

func TestFlagsAndOldHabitsOfFenceIpmilan(t *testing.T) {
	sim := ipmitest.Start(t)
	script := filepath.Join(t.TempDir(), "script")
	if err := os.WriteFile(script, []byte("echo "+agenttest.Password), 0o600); err != nil {
		t.Fatal(err)
	}
	flags := "--login-timeout 30 --ipmitool_timeout=5 -u" + sim.Port + " -l admin "
	expect(t, ipmiProgram, flags+"-a 127.0.0.1 -n ignored -p "+agenttest.Password+" -L OPERATOR -A MD5 -vv -o off", 0, `reads "off"`)
	expect(t, ipmiProgram, flags+"-P -C 3 --port-as-ip -n 127.0.0.1 --password-file "+agenttest.PasswordFile(t)+" -m cycle", 0, "Rebooted")
	expect(t, ipmiProgram, flags+"-P --ip=127.0.0.1 -S sh<"+script+" --disable-timeout true -o status", 0, "ON")
	expect(t, ipmiProgram, flags+"-P --ip=127.0.0.1 -S false -o off", 1, "password_script: ")
	expect(t, ipmiProgram, ipmiRig(sim).input+" retry_on=0", 0, "stays off")
	if got := sim.Commands(); got != "power 0,power 0,power 1,power 0" {
		t.Errorf("the BMC recorded %q", got)
	}
	expect(t, ipmiProgram, "-h", 0, "-a, --ip ")
	expect(t, ipmiProgram, "-V", 0, "devel")
}

func TestSSLInsecureZeroMeansSecure(t *testing.T) {
	r := redfishRig(t, &agenttest.Host{}, "ssl_insecure=0")
	expect(t, r.Program, r.input+" action=status", 1, "certificate")
}

func TestSeveralPlugsAndLists(t *testing.T) {
	one, two, three := &agenttest.Host{}, &agenttest.Host{}, &agenttest.Host{}
	r := pduRig(t, one, two, three)
	expect(t, r.Program, r.input+" plug=1;node3 plug_separator=; action=off", 0, "Success")
	if !one.IsOff() || two.IsOff() || !three.IsOff() {
		t.Error("want outlets 1 and 3 off, and 2 on")
	}
	expect(t, r.Program, r.input+" plug=2,3 action=status", 0, "ON")
	expect(t, r.Program, r.input+" plug= action=list", 0, "1,node1\n2,node2\n3,node3\n")
	expect(t, r.Program, r.input+" plug= separator=: action=list-status", 0, "1:node1:OFF\n2:node2:ON\n")
	expect(t, r.Program, r.input+" plug= action=monitor", 0, "")
	expect(t, r.Program, r.input+" plug= action=off", 1, "plug: is missing")
	cloud := ec2Rig(t, two)
	expect(t, cloud.Program, cloud.input+" port= action=list", 0, "i-0a,")
}

func TestARebootIsAFenceEvenIfThePowerStaysOff(t *testing.T) {
	host, l := &agenttest.Host{}, listenTCP(t)
	failOnceSeenOff := func() agents.Power {
		if host.IsOff() {
			host.SetFault(agenttest.Rejecting)
		}
		return host.Read()
	}
	bmc := &redfishtest.BMC{Username: "admin", Password: agenttest.Password, Read: failOnceSeenOff, Set: host.Set, Fault: host.Fault}
	t.Cleanup(redfishtest.Serve(l, bmc).Close)
	expect(t, redfishProgram, patient+"ssl_insecure=1 username=admin password="+agenttest.Password+" ip="+l.Addr().String(), 0, "the fence succeeded, but")
}

// hostDevice needs no network, so that it can run on virtual time.
type hostDevice struct{ host *agenttest.Host }

func (d hostDevice) Close(context.Context) error { return nil }

func (d hostDevice) Set(_ context.Context, to agents.Power) error {
	d.host.Set(to)
	return nil
}

func (d hostDevice) Read(ctx context.Context) (agents.Reading, error) {
	if d.host.Fault() == agenttest.Silent {
		<-ctx.Done()
	}
	return agents.Reading{Power: d.host.Read()}, ctx.Err()
}

func TestTimesAreHonoured(t *testing.T) {
	silent := &agenttest.Host{}
	silent.SetFault(agenttest.Silent)
	for _, test := range []struct {
		input   string
		host    *agenttest.Host
		status  int
		seconds int
	}{
		{"action=off", &agenttest.Host{}, 0, 0},
		{"action=off delay=7", &agenttest.Host{}, 0, 7},
		{"action=status delay=7", &agenttest.Host{}, 0, 0},
		{"action=reboot power_wait=2", &agenttest.Host{}, 0, 4},
		{"action=off stonith_status_sleep=3", &agenttest.Host{Lag: 2}, 0, 6},
		{"action=off power_timeout=9", &agenttest.Host{Stuck: true}, 1, 9},
		{"action=off power_timeout=0 stonith_status_sleep=60", &agenttest.Host{Lag: 2}, 0, 120},
		{"action=status shell_timeout=4", silent, 1, 4},
	} {
		synctest.Test(t, func(t *testing.T) {
			open := func(context.Context, param.Values) (agents.Device, error) { return hostDevice{test.host}, nil }
			started := time.Now()
			expect(t, Program{Agent: agents.Agent{Open: open}}, test.input, test.status, "")
			if took := time.Since(started); took != time.Duration(test.seconds)*time.Second {
				t.Errorf("%s took %s", test.input, took)
			}
		})
	}
}

func TestPacemakerLiftsTheTimeouts(t *testing.T) {
	t.Setenv("PCMK_service", "pacemaker-fenced")
	for setting, want := range map[string]bool{"": true, "false": false} {
		j, err := ipmiProgram.plan(t.Context(), map[string]string{"ip": "bmc", "disable_timeout": setting})
		if err != nil || (j.devices[0].Values.Duration("power_timeout") == unlimited) != want {
			t.Errorf("disable_timeout=%s gives %v, %v", setting, j.devices, err)
		}
	}
}

func TestInputAsPeopleWriteIt(t *testing.T) {
	raw, err := parseLines(ipmiProgram.specs(), []byte("\ufeff# note\r\n ipaddr=old \r\n\r\nip=new\r\npasswd=\" a=b \"\r\npower-wait=2"))
	if err != nil || len(raw) != 3 || raw["ip"] != "new" || raw["password"] != " a=b " || raw["power_wait"] != "2" {
		t.Errorf("got %q, %v", raw, err)
	}
}

func FuzzInputIsAcceptedOrRefusedWithoutAPanic(f *testing.F) {
	f.Add("ip=bmc\npasswd=\"\nplug=1,,2\n=\n")
	f.Add("-a\nbmc\n-vvn1\n--ipport=9999999999999999999\n--")
	f.Fuzz(func(t *testing.T, input string) {
		for _, p := range []Program{ipmiProgram, pduProgram} {
			lines, _ := parseLines(p.specs(), []byte(input))
			flags, _ := parseFlags(p.specs(), strings.Split(input, "\n"))
			for _, raw := range []map[string]string{lines, flags} {
				if raw == nil {
					continue
				}
				raw["action"] = "validate-all" // runs no script
				if j, err := p.plan(t.Context(), raw); err == nil && len(j.devices) == 0 {
					t.Error("accepted with no device")
				}
			}
		}
	})
}
