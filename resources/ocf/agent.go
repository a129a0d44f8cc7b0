package ocf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"github.com/picket-ha/picket/internal/param"
)

var errNotInstalled = errors.New("not installed on this host")

// agent names a resource agent.
type agent struct{ provider, name string }

var agentName = regexp.MustCompile(`^ocf::?(\w[\w.+-]*):(\w[\w.+-]*)$`)

func parseAgent(text string) (agent, error) {
	match := agentName.FindStringSubmatch(text)
	if match == nil {
		return agent{}, fmt.Errorf("%q is not of the form ocf:PROVIDER:TYPE", text)
	}
	return agent{provider: match[1], name: match[2]}, nil
}

func (a agent) String() string { return "ocf:" + a.provider + ":" + a.name }

func ocfRoot() string { return cmp.Or(os.Getenv("OCF_ROOT"), "/usr/lib/ocf") }

func (a agent) path() string { return filepath.Join(ocfRoot(), "resource.d", a.provider, a.name) }

// stat returns errNotInstalled unless the agent is a file that can be run.
func (a agent) stat() (fs.FileInfo, error) {
	info, err := os.Stat(a.path())
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && (info.IsDir() || info.Mode()&0o111 == 0) {
		return nil, fmt.Errorf("%s is %w: there is no executable %s", a, errNotInstalled, a.path())
	}
	return info, err
}

// environment is what every action gets, meta-data included.
func (a agent) environment() []string {
	return []string{
		"OCF_ROOT=" + ocfRoot(),
		"OCF_RA_VERSION_MAJOR=1",
		"OCF_RA_VERSION_MINOR=1",
		"OCF_RESOURCE_PROVIDER=" + a.provider,
		"OCF_RESOURCE_TYPE=" + a.name,
		"OCF_EXIT_REASON_PREFIX=" + reasonPrefix,
		// Agents choose their way of calling the cluster's tools by this.
		"OCF_RESKEY_crm_feature_set=3.16.1",
		"LC_ALL=C",
	}
}

func (a agent) stock() bool {
	return slices.Contains([]string{"heartbeat", "pacemaker", "linbit"}, a.provider)
}

// harmlessWhenStale lists the agents that only run a program. Any other may
// mount, attach or address something, where a token protects nothing.
func (a agent) harmlessWhenStale() bool {
	return a.stock() && slices.Contains([]string{
		"Delay", "Dummy", "MailTo", "Stateful", "anything", "apache", "jboss", "nginx", "tomcat", "varnish",
	}, a.name)
}

// Agents that depend on parts of Pacemaker that Picket does not have.
var (
	onlyReplicated = []string{"SAPHana", "SAPHanaController", "SAPHanaTopology", "drbd", "galera", "mariadb",
		"mpathpersist", "pgsqlms", "rabbitmq-cluster", "rabbitmq-server-ha", "sg_persist"}
	whenPromotable = []string{"SAPInstance", "db2", "mysql", "pgsql", "redis"}
	needBarriers   = []string{"EvmsSCC", "conntrackd"}
	feedTheCluster = []string{"ClusterMon", "HealthCPU", "HealthIOWait", "HealthSMART", "NodeUtilization", "SysInfo",
		"attribute", "azure-events", "azure-events-az", "ethmonitor", "lxd-info", "machine-info", "openstack-cinder-volume",
		"openstack-floating-ip", "openstack-info", "openstack-virtual-ip", "ovsmonitor", "ping", "pingd", "storage-mon"}
	needCorosync = []string{"clvm", "controld", "lvmlockd", "o2cb", "remote"}
)

// unsupported says why the agent would not be safe under Picket, if it would not.
// A copy under another provider is refused too.
func (a agent) unsupported(promotable bool) *param.Problem {
	problem := &param.Problem{Key: "agent", Remedy: "keep this resource under Pacemaker"}
	switch {
	case slices.Contains(onlyReplicated, a.name), promotable && slices.Contains(whenPromotable, a.name):
		problem.Cause = a.String() + " keeps its copies consistent through cluster-wide attributes and notification barriers, which Picket does not provide"
	case slices.Contains(needBarriers, a.name):
		problem.Cause = a.String() + " needs every node to be notified before an action begins, which Picket does not do"
	case slices.Contains(feedTheCluster, a.name):
		problem.Cause = a.String() + " works through Pacemaker's node attributes and status, which Picket does not have"
	case slices.Contains(needCorosync, a.name):
		problem.Cause = a.String() + " needs Corosync or Pacemaker itself"
	default:
		return nil
	}
	if a.name == "pgsql" || a.name == "pgsqlms" {
		problem.Remedy = `use kind = "postgres"`
	}
	return problem
}
