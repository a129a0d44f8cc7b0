package node

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/web"
)

// listener keeps the read-only HTTP listener where the configuration puts it.
// Its failure is reported and retried, and is no reason to stop a service.
type listener struct {
	address string
	stop    context.CancelFunc
	trouble atomic.Pointer[string]
}

func (l *listener) move(n *node, address string) {
	if address == l.address {
		return
	}
	if l.stop != nil {
		l.stop()
	}
	l.address, l.stop = address, nil
	l.trouble.Store(nil)
	if address == "" {
		return
	}
	ctx, stop := context.WithCancel(n.ctx)
	l.stop = stop
	n.helpers.Go(func() {
		for last := ""; ctx.Err() == nil; agents.Sleep(ctx, time.Second) {
			l.trouble.Store(nil)
			if err := web.Serve(ctx, address, n, n.log); err != nil && ctx.Err() == nil {
				l.trouble.Store(new("its HTTP listener is down: " + err.Error()))
				if err.Error() != last {
					n.log.Error("the HTTP listener is down; trying again", "error", err)
				}
				last = err.Error()
			}
		}
	})
}
