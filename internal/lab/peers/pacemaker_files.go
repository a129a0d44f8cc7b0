package peers

import (
	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

// pacemakerData is what the templates in this file see.
type pacemakerData struct {
	Pacemaker
	*cluster.Cluster
	LAN     lab.Network
	Devices map[string]map[string]string // parameters, by node
}

// NodeID is Corosync's number for the i-th node.
func (pacemakerData) NodeID(i int) int { return i + 1 }

// Knet derives its ping timeout from the token, and with a short one it would
// take healthy links for dead.
var corosyncConf = parse(`totem {
	version: 2
	cluster_name: lab
	crypto_cipher: aes256
	crypto_hash: sha256
{{- if .Tuned}}
	token: 200
	consensus: 100
	interface {
		linknumber: 0
		knet_ping_interval: 200
		knet_ping_timeout: 1000
	}
{{- end}}
}
system {
	move_to_root_cgroup: no
}
logging {
	to_stderr: yes
	to_syslog: no
	timestamp: hires
}
quorum {
	provider: corosync_votequorum
	device {
		model: net
		votes: 1
{{- if .Tuned}}
		timeout: 200
		sync_timeout: 3000
{{- end}}
		net {
			host: {{.Witness.Addr .LAN}}
			algorithm: ffsplit
			tls: off
		}
	}
}
nodelist {
{{- range $i, $n := .Nodes}}
	node {
		name: {{$n.Name}}
		nodeid: {{$.NodeID $i}}
		ring0_addr: {{$n.Addr $.LAN}}
	}
{{- end}}
}
`)

var cib = parse(`<cib validate-with="pacemaker-3.0" admin_epoch="0" epoch="1" num_updates="0">
<configuration>
<crm_config>
	<cluster_property_set id="cib-bootstrap-options">
{{- if .Tuned}}
		<nvpair id="stonith-action" name="stonith-action" value="off"/>
		<nvpair id="dc-deadtime" name="dc-deadtime" value="2s"/>
{{- end}}
	</cluster_property_set>
</crm_config>
<nodes/>
<resources>
	<primitive id="address" class="ocf" provider="heartbeat" type="IPaddr2">
		<instance_attributes id="address-params">
			<nvpair id="address-ip" name="ip" value="{{.Address.Addr}}"/>
			<nvpair id="address-mask" name="cidr_netmask" value="{{.Address.Bits}}"/>
			<nvpair id="address-nic" name="nic" value="{{.LAN}}"/>
		</instance_attributes>
		<operations><op id="address-monitor" name="monitor" interval="10s"/></operations>
	</primitive>
{{- range .Dummies}}
	<primitive id="dummy{{.}}" class="ocf" provider="heartbeat" type="Dummy">
		<operations><op id="dummy{{.}}-monitor" name="monitor" interval="10s"/></operations>
	</primitive>
{{- end}}
{{- range $node, $params := .Devices}}
	<primitive id="fence-{{$node}}" class="stonith" type="{{$.Agent}}">
		<instance_attributes id="fence-{{$node}}-params">
			<nvpair id="fence-{{$node}}-hosts" name="pcmk_host_list" value="{{$node}}"/>
{{- range $name, $value := $params}}
			<nvpair id="fence-{{$node}}-{{$name}}" name="{{$name}}" value="{{html $value}}"/>
{{- end}}
		</instance_attributes>
		<operations><op id="fence-{{$node}}-monitor" name="monitor" interval="60s"/></operations>
	</primitive>
{{- end}}
</resources>
<constraints>
	<rsc_location id="home" rsc-pattern="^(address|dummy)" node="{{(index .Nodes 0).Name}}" score="100"/>
{{- range .Nodes}}
	<rsc_location id="not-on-{{.Name}}" rsc="fence-{{.Name}}" node="{{.Name}}" score="-INFINITY"/>
{{- end}}
</constraints>
</configuration>
<status/>
</cib>
`)

// bootScript does the work of Debian's units. The mount is the host's own.
var bootScript = parse(`set -e
{{- if .Sbin}}
mkdir /run/sbin
for name in{{range .Sbin}} '{{.}}'{{end}}; do cp "$(command -v "$name")" /run/sbin; done
mount -t overlay -o lowerdir=/run/sbin:/usr/sbin overlay /usr/sbin
{{- end}}
mkdir /run/resource-agents /run/corosync-qdevice
cd ` + pacemakerDir + `
install -d -o hacluster -g haclient /var/log/pacemaker . cib cores pengine
[ -e cib/cib.xml ] || install -o hacluster -g haclient -m 600 ` + corosyncDir + `/cib.xml cib
corosync -f &
until corosync-cfgtool -s >/dev/null 2>&1; do sleep 0.02; done
corosync-qdevice -f -S net_heartbeat_interval_min=100,net_min_connect_timeout=100 &
exec pacemakerd
`)
