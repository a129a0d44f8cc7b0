package peers

import (
	"errors"
	"net/netip"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

const keepalivedDir = "/etc/keepalived"

// Keepalived moves an address by VRRP. It has no witness and does not fence.
type Keepalived struct {
	Address netip.Prefix
	Advert  time.Duration // between advertisements, a multiple of 10 ms
}

var keepalivedConf = parse(`vrrp_instance lab {
	version 3
	interface {{.LAN}}
	virtual_router_id 1
	priority {{.Priority}}
	advert_int {{.Advert.Seconds}}
	virtual_ipaddress {
		{{.Address}}
	}
}
`)

// Start starts keepalived on every node, now and at every boot.
func (k Keepalived) Start(c *cluster.Cluster) error {
	if err := (installed{"/usr/sbin/keepalived": "keepalived"}).check(); err != nil {
		return err
	}
	var err error
	for i, n := range c.Nodes {
		data := map[string]any{"LAN": lab.LAN, "Priority": 100 - 10*i, "Advert": k.Advert, "Address": k.Address}
		err = errors.Join(err,
			writeTemplate(n.Host, keepalivedDir+"/keepalived.conf", keepalivedConf, data),
			enableWithEcho(n.Host, "keepalived", "--dont-fork", "--log-console", "--no-syslog"))
	}
	return err
}
