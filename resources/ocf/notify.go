package ocf

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/picket-ha/picket/resources"
)

// announce tells the local copy of a promotable resource that an operation on
// subject begins, and returns the function that tells of its end. As under
// Pacemaker, both list the roles from before, and a failure changes nothing.
func (d *driver) announce(ctx context.Context, operation, subject string) (done func()) {
	if !d.promotable || !d.describe(ctx).offers("notify") {
		return func() {}
	}
	env := d.notification(operation, subject)
	notify := func(when string) {
		if err := d.runAside(ctx, "notify", append(env, meta+"notify_type="+when)...).failure(); err != nil {
			d.host.Log.Warn("notification failed", "type", when, "operation", operation, "error", err)
		}
	}
	notify("pre")
	return func() { notify("post") }
}

func (d *driver) notification(operation, subject string) []string {
	// Of the other nodes, only the active one is known.
	var promoted, unpromoted, all []string
	switch {
	case d.record.Promoted:
		promoted = append(promoted, d.host.Node)
	case d.running:
		unpromoted = append(unpromoted, d.host.Node)
	}
	if d.record.Upstream != "" {
		promoted = append(promoted, d.record.Upstream)
	}
	for _, peer := range d.host.Peers() {
		all = append(all, peer.Name)
	}
	lists := map[string][]string{
		"start": nil, "stop": nil, "promote": nil, "demote": nil, "inactive": nil,
		"active":   slices.Concat(promoted, unpromoted),
		"promoted": promoted, "master": promoted,
		"unpromoted": unpromoted, "slave": unpromoted,
	}
	lists[operation] = []string{subject}

	const prefix = meta + "notify_"
	env := []string{
		prefix + "operation=" + operation,
		prefix + "all_uname=" + strings.Join(all, " "),
		prefix + "available_uname=" + strings.Join(all, " "),
	}
	for name, nodes := range lists {
		var instances []string
		for _, node := range nodes {
			instances = append(instances, d.instance()+":"+strconv.Itoa(d.cloneNumber(node)))
		}
		env = append(env, prefix+name+"_uname="+strings.Join(nodes, " "), prefix+name+"_resource="+strings.Join(instances, " "))
	}
	return env
}

func (d *driver) cloneNumber(node string) int {
	return max(0, slices.IndexFunc(d.host.Peers(), func(p resources.Peer) bool { return p.Name == node }))
}
