package bmc_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// rack is a server with a BMC, and an operator who has ipmitool.
type rack struct {
	*testing.T
	server, operator *lab.Host
	bmc              *bmc.BMC
}

func forEachFirmware(t *testing.T, test func(rack)) {
	t.Parallel()
	for name, firmware := range map[string]bmc.Firmware{"simulator": bmc.Simulator, "embedded": bmc.Embedded} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := labtest.New(t, lab.Options{})
			server := labtest.AddHost(t, l, lab.HostSpec{Name: "server"})
			b, err := bmc.Attach(labtest.Context(t), l, server, firmware)
			labtest.Must(t, err)
			test(rack{t, server, labtest.AddHost(t, l, lab.HostSpec{Name: "operator"}), b})
		})
	}
}

func (r rack) power(ctx context.Context, password, action string) (string, error) {
	return r.operator.Output(ctx, lab.Program{
		Env: []string{"IPMI_PASSWORD=" + password},
		Argv: []string{
			repo.Program(r, "ipmitool", "ipmitool"), "-I", "lanplus", "-C", "3", "-N", "10", "-E",
			"-H", r.bmc.Addr().String(), "-U", bmc.Username, "chassis", "power", action,
		},
	})
}

func (r rack) expect(action, want string) {
	r.Helper()
	out, err := r.power(labtest.Context(r), bmc.Password, action)
	if err != nil || !strings.Contains(out, want) {
		r.Fatalf("power %s: got %q, %v; want %q", action, out, err, want)
	}
}

func (r rack) alive() bool {
	_, err := r.server.Run(labtest.Context(r), "true")
	return err == nil
}

func TestPowerCommandsKillAndBootTheHost(t *testing.T) {
	forEachFirmware(t, func(r rack) {
		r.expect("status", "is on")
		start := time.Now()
		r.expect("off", "Off")
		r.expect("status", "is off")
		if _, recorded := r.bmc.PoweredOff(start); !recorded || r.alive() {
			r.Fatalf("after off: alive = %v, record %+v", r.alive(), r.bmc.Commands())
		}
		r.expect("on", "On")
		r.expect("status", "is on")
		if commands := r.bmc.Commands(); !r.alive() || len(commands) != 2 || !commands[1].On {
			r.Fatalf("after on: alive = %v, record %+v", r.alive(), commands)
		}
		r.server.Crash()
		r.expect("status", "is on")
	})
}

func TestStuckPowerAcceptsOffAndStaysOn(t *testing.T) {
	forEachFirmware(t, func(r rack) {
		r.bmc.SetStuckOn(true)
		r.expect("off", "Off")
		r.expect("status", "is on")
		if _, recorded := r.bmc.PoweredOff(time.Time{}); recorded || !r.alive() || len(r.bmc.Commands()) != 1 {
			r.Fatalf("alive = %v, record %+v", r.alive(), r.bmc.Commands())
		}
	})
}

func TestChangedPasswordRefusesTheOldOne(t *testing.T) {
	forEachFirmware(t, func(r rack) {
		ctx := labtest.Context(r)
		labtest.Must(r, r.bmc.SetPassword(ctx, "changed"))
		if _, err := r.power(ctx, bmc.Password, "off"); err == nil || !r.alive() {
			r.Fatal("the old password still works")
		}
		_, err := r.power(ctx, "changed", "status")
		labtest.Must(r, err)
	})
}

func TestUnreachableBMCIsSilent(t *testing.T) {
	forEachFirmware(t, func(r rack) {
		r.bmc.SetReachable(false)
		ctx, cancel := context.WithTimeout(r.Context(), 500*time.Millisecond)
		defer cancel()
		if _, err := r.power(ctx, bmc.Password, "off"); !errors.Is(err, context.DeadlineExceeded) || !r.alive() {
			r.Fatalf("got %v, want no answer", err)
		}
		r.bmc.SetReachable(true)
		r.expect("status", "is on")
	})
}

func TestSlowLoginTakesAtLeastItsTime(t *testing.T) {
	forEachFirmware(t, func(r rack) {
		const login = 900 * time.Millisecond
		r.bmc.SetLoginTime(login)
		start := time.Now()
		r.expect("status", "is on")
		if took := time.Since(start); took < login {
			r.Fatalf("took only %v", took)
		}
	})
}
