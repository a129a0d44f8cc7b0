package config

import (
	"time"

	"github.com/picket-ha/picket/internal/param"
)

// The limits of a configuration.
const (
	MaxFileSize  = 4 << 20 // bytes
	MinVoters    = 3
	MaxVoters    = 32
	MaxAddresses = 16 // of one member
	MaxDevices   = 64 // of one node
	MaxServices  = 10000
	MaxResources = 256 // of one service
	MaxAlerts    = 64

	MinTolerance = 100 * time.Millisecond
	MaxTolerance = 5 * time.Minute
)

// DefaultPort is the port of a member's address that gives none.
const DefaultPort = 7846

// WatchdogAgent is the agent by which a node fences itself.
const WatchdogAgent = "watchdog"

// The keys of each table. A fence entry and a resource also take those of their
// agent or kind.
var (
	ClusterKeys = []param.Spec{
		{Name: "name", Required: true, Help: "the cluster's name"},
		{Name: "key_file", Default: "/etc/picket/cluster.key", Help: "the file that holds the cluster key on each node"},
		{Name: "tolerance", Type: param.Duration, Default: "3s", Help: "the longest pause or network gap that moves nothing"},
		{Name: "http", Help: "where each node's read-only HTTP listener binds"},
		{Name: "max_fences", Type: param.Int, Default: "5", Help: "a node fenced this often within fence_window stays off"},
		{Name: "fence_window", Type: param.Duration, Default: "1h", Help: "the period over which fences are counted"},
		{Name: "check_interval", Type: param.Duration, Default: "1m", Help: "the pause between checks of a fence device"},
	}
	NodeKeys = []param.Spec{
		addressesKey,
		{Name: "after_fence", Default: "on", Choices: []string{"on", "off"}, Help: "whether a fenced node is powered on again"},
	}
	FenceKeys = []param.Spec{
		{Name: "agent", Required: true, Help: "the kind of device, such as ipmi, or a fence_* program"},
		{Name: "level", Type: param.Int, Help: "entries with the same level go off together"},
	}
	WitnessKeys = []param.Spec{addressesKey}
	ServiceKeys = []param.Spec{
		{Name: "nodes", Type: param.List, Help: "the nodes where it may run"},
		{Name: "prefer", Type: param.List, Help: "the nodes where it starts, best first"},
		{Name: "with", Type: param.List, Help: "services on the same node"},
		{Name: "apart", Type: param.List, Help: "services never on the same node"},
		{Name: "after", Type: param.List, Help: "services that start first"},
		{Name: "everywhere", Type: param.Bool, Default: "false", Help: "run one instance on each allowed node"},
		{Name: "protection", Default: "fence", Choices: []string{"fence", "token"}, Help: "what keeps an old holder from doing harm"},
		{Name: "on_quorum_loss", Default: "stop", Choices: []string{"stop", "keep"}, Help: "what a node without a majority does with it"},
		{Name: "restarts", Type: param.Int, Default: "2", Help: "restarts in place before it moves"},
		{Name: "failure_expiry", Type: param.Duration, Default: "10m", Help: "how long it avoids a node where it failed"},
		{Name: "max_failovers", Type: param.Int, Default: "10", Help: "automatic moves allowed within failover_window"},
		{Name: "failover_window", Type: param.Duration, Default: "1h", Help: "the period over which failovers are counted"},
	}
	ResourceKeys = []param.Spec{
		{Name: "kind", Required: true, Help: "the kind of resource, such as ip or process"},
		{Name: "name", Help: "the resource's name within its service"},
	}
	AlertKeys = []param.Spec{
		{Name: "command", Type: param.List, Help: "a program and its arguments"},
		{Name: "url", Help: "a webhook's address"},
		{Name: "url_file", Help: "a file that holds a webhook's address"},
		{Name: "timeout", Type: param.Duration, Default: "10s", Help: "how long one delivery may take"},
	}
	WitnessFileKeys = []param.Spec{
		{Name: "cluster", Required: true, Help: "the cluster's name"},
		{Name: "name", Required: true, Help: "this witness's name"},
		{Name: "keys", Type: param.List, Required: true, Help: "the transport keys, as picket witness-config writes them"},
		{Name: "listen", Type: param.List, Help: "where to listen, if not on this witness's own addresses"},
	}

	addressesKey = param.Spec{Name: "addresses", Type: param.List, Required: true, Help: `one address for each link, as in ["192.0.2.1"]`}
)
