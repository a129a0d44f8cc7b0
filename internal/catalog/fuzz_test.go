package catalog

import (
	"testing"

	"github.com/BurntSushi/toml"

	"github.com/picket-ha/picket/internal/param"
)

// Each agent and kind parses its own values. None of that touches the host.
func FuzzEntryIsAcceptedOrRefusedWithACause(f *testing.F) {
	f.Add("ipmi", "ip = '[::1]'\nusername = 'u'\npassword_file = '/p'\nhexadecimal_kg = '0x01'")
	f.Add("redfish", "ip = 'bmc:443'\nusername = 'u'\npassword_file = '/p'\nfingerprint = 'AB:CD'")
	f.Add("ec2", "plug = 'i-0123456789abcdef0'\nregion = 'r'\nfilter = 'tag:a=b'")
	f.Add("pdu", "ip = 'pdu'\nplug = '1'\nsnmp_version = '3'")
	f.Add("fence_other", "ip = 'bmc'\npower_timeout = '5s'")
	f.Add("ip", "address = '192.0.2.100/24'\nping = '192.0.2.1'")
	f.Add("process", "command = ['/bin/app']\nenv = {A = 'b'}")
	f.Add("postgres", "data_dir = '/d'\npassword_file = '/p'\nsettings = {work_mem = '4MB'}")
	f.Add("ocf", "agent = 'ocf:heartbeat:IPaddr2'\nparams = {ip = '192.0.2.9'}")
	f.Add("systemd", "unit = 'app@1.service'")
	f.Add("dns", "name = 'db.example.com'\nserver = '192.0.2.53'\naddresses = {a = '192.0.2.1'}")
	f.Add("aws-ip", "address = '192.0.2.100'\nregion = 'r'")
	f.Fuzz(func(t *testing.T, name, text string) {
		var table map[string]any
		if toml.Unmarshal([]byte(text), &table) != nil {
			return
		}
		_, asDevice := Catalog{}.Device(name, table)
		_, _, asResource := Catalog{}.Resource(name, table)
		for _, problems := range [][]param.Problem{asDevice, asResource} {
			for _, p := range problems {
				if p.Cause == "" {
					t.Errorf("refused with no cause: %+v", p)
				}
			}
		}
	})
}
