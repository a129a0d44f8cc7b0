package agents

import (
	"context"
	"fmt"
	"net"
	"syscall"
	"testing"
)

func TestOneFailureHasOneText(t *testing.T) {
	reset := func(port int) error {
		return &net.OpError{Op: "read", Net: "tcp", Source: &net.TCPAddr{IP: net.IPv6loopback, Port: port},
			Addr: &net.TCPAddr{IP: net.IPv6loopback, Port: 443}, Err: syscall.ECONNRESET}
	}
	for _, pair := range [][2]error{
		{reset(40001), context.DeadlineExceeded},
		{fmt.Errorf("%w: %w", ErrBadReply, reset(40001)), fmt.Errorf("%w: %w", ErrBadReply, reset(40002))},
		{fmt.Errorf("%w: RequestID: 1f, no", ErrDenied), fmt.Errorf("%w: RequestID: 2e, %s", ErrDenied, "no\x1b\n")},
	} {
		if one, other := Explain(pair[0]), Explain(pair[1]); one != other {
			t.Errorf("%q differs from %q", one, other)
		}
	}
}
