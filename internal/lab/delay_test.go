package lab_test

import (
	"errors"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

func TestSlowSyncsSucceedLate(t *testing.T) {
	t.Parallel()
	const delay = 300 * time.Millisecond
	l := labtest.New(t, lab.Options{})
	h := labtest.AddHost(t, l, lab.HostSpec{Name: "a"})
	began := time.Now()
	labtest.Must(t, h.StartWithSlowSyncs(delay, "sh", "-c", "touch /run/f && sync /run/f && sync --data /run/f && echo synced twice"))
	labtest.Must(t, l.Wait(labtest.Context(t), func() error {
		if !strings.Contains(h.Log(), "synced twice") {
			return errors.New("the syncs have not succeeded")
		}
		return nil
	}))
	if took := time.Since(began); took < 2*delay {
		t.Errorf("two syncs took only %v", took)
	}
}

func TestADistantHostIsReachedLateAndWhole(t *testing.T) {
	t.Parallel()
	const roundTrip, size = 100 * time.Millisecond, 100_000
	l := labtest.New(t, lab.Options{})
	near, far := labtest.AddHost(t, l, lab.HostSpec{Name: "near"}), labtest.AddHost(t, l, lab.HostSpec{Name: "far"})
	labtest.Must(t, far.Distance(lab.LAN, roundTrip))
	listener, err := far.Listen(netip.AddrPortFrom(far.Addr(lab.LAN), 80))
	labtest.Must(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Write(make([]byte, size)) // the reader counts
			conn.Close()
		}
	}()
	began := time.Now()
	conn, err := near.Dial("tcp", listener.Addr().String(), time.Minute)
	labtest.Must(t, err)
	defer conn.Close()
	if took := time.Since(began); took < roundTrip {
		t.Errorf("the handshake took only %v", took)
	}
	labtest.Must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	if n, err := io.Copy(io.Discard, conn); n != size || err != nil {
		t.Errorf("received %d of %d bytes: %v", n, size, err)
	}
}
