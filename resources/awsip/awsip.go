// Package awsip points a secondary private address, an Elastic IP or a route at
// the instance that holds a service.
//
// Each of these points at one instance at a time, and the next holder re-points
// it, so giving one up needs no call to AWS. Whether this node holds it is kept
// in a local file. An outage of the API therefore fails no stop and no probe.
package awsip

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/picket-ha/picket/internal/awsclient"
	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
)

// Kind is the aws-ip resource.
var Kind = resources.Kind{
	Name:      "aws-ip",
	Params:    params,
	Timing:    resources.Timing{Start: time.Minute, Stop: 10 * time.Second, Probe: 20 * time.Second, Interval: 30 * time.Second},
	Check:     check,
	CheckHost: checkHost,
	New: func(h resources.Host, v param.Values) resources.Driver {
		return &driver{host: h, values: v, pointers: pointers(v), pause: 250 * time.Millisecond}
	},
}

const (
	// askTimeout bounds a question whose answer can be done without.
	askTimeout = 10 * time.Second
	// attemptTimeout keeps one lost connection from using up a whole start.
	attemptTimeout = 15 * time.Second
	// readsPerMove is how often a move is read back before it is sent again, and
	// how often a probe must find it wrong: descriptions lag behind changes.
	readsPerMove = 8
)

var errNoLease = errors.New("the lease has ended")

type driver struct {
	host     resources.Host
	values   param.Values
	pointers []pointer
	pause    time.Duration // between reads

	eni      string // this node's interface, once known
	verified uint64 // token of the grant under which everything last pointed here
	blind    bool   // the last probe could not ask the API
}

func (d *driver) marker() string { return filepath.Join(d.host.RunDir, "held") }

func (d *driver) Probe(ctx context.Context) (resources.State, error) {
	switch _, err := os.Stat(d.marker()); {
	case errors.Is(err, fs.ErrNotExist):
		return resources.Stopped, nil
	case err != nil:
		return resources.Unknown, err
	}
	// Half the time, so that a silent API ends in an answer and not in a timeout.
	limit := askTimeout
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	astray, err := d.findAstray(ctx)
	if astray != nil {
		d.verified = 0
		return resources.Unknown, fmt.Errorf("the %v no longer points at %s", astray, d.eni)
	}
	if err != nil && !d.blind && !errors.Is(err, context.Canceled) {
		d.host.Note(fmt.Sprintf("cannot check %s, and assume that it still points here: %v", d.values.String("address"), err))
	}
	d.blind = err != nil
	return resources.Active, nil
}

// findAstray returns a pointer that keeps being read as pointing elsewhere.
func (d *driver) findAstray(ctx context.Context) (pointer, error) {
	api, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	for _, p := range d.pointers {
		here, err := d.await(ctx, api, p)
		if err != nil {
			return nil, err
		}
		if !here {
			return p, nil
		}
	}
	return nil, nil
}

func (d *driver) Start(ctx context.Context, g resources.Grant) error {
	// No other node has held the service since, so a restart in place works
	// without the API.
	if g.Token == 0 || g.Token != d.verified {
		return d.Repair(ctx, g)
	}
	return os.WriteFile(d.marker(), nil, 0o600)
}

// Repair points everything here, and tries until ctx ends unless AWS refuses.
func (d *driver) Repair(ctx context.Context, g resources.Grant) error {
	var cause error
	for {
		err := d.pointHere(ctx)
		if err == nil {
			d.verified = g.Token
			return os.WriteFile(d.marker(), nil, 0o600)
		}
		if isFinal(err) {
			return err
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		if d.wait(ctx) != nil {
			return cause
		}
	}
}

func (d *driver) pointHere(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	api, err := d.connect(ctx)
	if err != nil {
		return err
	}
	if d.values.String("mode") == modeRoute {
		if err := checkRoutable(ctx, api, d.eni); err != nil {
			return err
		}
	}
	for _, p := range d.pointers {
		if err := d.move(ctx, api, p); err != nil {
			return fmt.Errorf("point the %v at %s: %w", p, d.eni, err)
		}
	}
	for _, p := range d.pointers {
		here, err := d.await(ctx, api, p)
		if err != nil {
			return fmt.Errorf("read the %v back: %w", p, err)
		}
		if !here {
			return fmt.Errorf("the %v was moved, but does not read as pointing at %s", p, d.eni)
		}
	}
	return nil
}

func (d *driver) move(ctx context.Context, api *awsclient.Client, p pointer) error {
	// It is moved even if it reads as pointing here, since that may be old news.
	_, move, err := p.read(ctx, api, d.eni)
	if err != nil {
		return err
	}
	// A holder that wakes from a pause must not take the address from its successor.
	if clock.Now() >= d.host.LeaseUntil() {
		return errNoLease
	}
	return move(ctx)
}

// await reports whether p is read as pointing here within readsPerMove reads.
func (d *driver) await(ctx context.Context, api *awsclient.Client, p pointer) (bool, error) {
	for reads := 1; ; reads++ {
		here, _, err := p.read(ctx, api, d.eni)
		if here || err != nil || reads == readsPerMove {
			return here, err
		}
		if err := d.wait(ctx); err != nil {
			return false, err
		}
	}
}

func (d *driver) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d.pause):
		return nil
	}
}

// Stop leaves the pointers as they are, for the next holder to change.
func (d *driver) Stop(context.Context, bool) error {
	if err := os.Remove(d.marker()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// connect makes a new client each time, so that a changed secret is picked up.
func (d *driver) connect(ctx context.Context) (*awsclient.Client, error) {
	api, err := newClient(ctx, d.values)
	if err != nil || d.eni != "" {
		return api, err
	}
	if interfaces := d.values.Table("interfaces"); len(interfaces) > 0 {
		if d.eni = interfaces[d.host.Node]; d.eni == "" {
			return nil, obstacle{fmt.Errorf("interfaces does not name %s; add its network interface", d.host.Node)}
		}
	} else if d.eni, err = api.OwnInterface(ctx); err != nil {
		return nil, fmt.Errorf("find this instance's network interface, or name it in interfaces: %w", err)
	}
	return api, nil
}
