package redfish_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/agents/internal/expect"
	"github.com/picket-ha/picket/internal/lab/repo"
)

// The samples are replies captured from real BMCs, as VENDOR/URL-PATH/index.json.
func TestCapturedVendorReplies(t *testing.T) {
	samples := repo.Path(t, ".tools", "redfish-samples")
	if _, err := os.Stat(samples); err != nil {
		t.Skipf("the vendors' replies are not distributed with the project; put them in %s", samples)
	}
	for vendor, c := range map[string]struct{ system, other, uuid string }{
		"dell":          {"System.Embedded.1", "", "4c4c4544-0035-3410-8050-c6c04f314733"},
		"dmtf":          {"437XR1138R2", "", "38947555-7742-3448-3784-823347823834"},
		"hpe":           {"1", "", "34383350-3131-584D-5133-303230393953"},
		"lenovo":        {"1", "", "6173ecec-6ef5-11ee-834a-0a8fc3a58a71"},
		"supermicro":    {"1", "", "00000000-0000-0000-0000-7CC25550A8FF"},
		"nvidia-gb200":  {"System_0", "HGX_Baseboard_0", "501f2928-84ea-8579-cf52-dc2dbd2e4656"},
		"nvidia-viking": {"DGX", "HGX_Baseboard_0", "B11DD4F2-BFDE-1000-02BC-5CFF35FBE6E9"},
	} {
		t.Run(vendor, func(t *testing.T) {
			const systems = "/redfish/v1/Systems/"
			var off atomic.Bool
			server := serve(t, &agenttest.Host{}, func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method == http.MethodPost && strings.TrimSuffix(r.URL.Path, "/") == systems+c.system+"/Actions/ComputerSystem.Reset" {
					off.Store(true)
					return true
				}
				body, err := os.ReadFile(filepath.Join(samples, vendor, r.URL.Path, "index.json"))
				if err != nil {
					w.WriteHeader(http.StatusNotFound)
				} else if off.Load() {
					body = []byte(strings.ReplaceAll(string(body), `"On"`, `"Off"`))
				}
				_, _ = w.Write(body)
				return true
			})
			extra := settings{"fingerprint": server.Fingerprint()}
			if c.other != "" {
				expect.Check(t, configure(t, server.Server, extra), "has 2 systems")
				extra["systems_uri"] = systems + c.other
				expect.Check(t, configure(t, server.Server, extra), "not a system that can be reset")
				extra["systems_uri"] = systems + c.system
			}
			device := configure(t, server.Server, extra)
			if health := agents.Check(t.Context(), device, agents.Identity{SystemUUID: c.uuid}); health != (agents.Health{Power: agents.On}) {
				t.Fatalf("the check found %+v", health)
			}
			expect.Fence(t, device, "")
		})
	}
}
