package systemd

import (
	"testing"

	"github.com/picket-ha/picket/internal/param"
)

func TestUnitNames(t *testing.T) {
	for given, want := range map[string]string{
		"nginx":                  "nginx.service",
		"php8.2-fpm":             "php8.2-fpm.service",
		"postgresql@15-main":     "postgresql@15-main.service",
		`srv-my\x2ddata.mount`:   `srv-my\x2ddata.mount`,
		"backup.timer":           "backup.timer",
		"multi-user.target":      "",
		"getty@.service":         "",
		"../../etc/cron.service": "",
		"two words":              "",
		"":                       "",
	} {
		values := param.Values{"unit": given}
		_, problems := check(values)
		if (len(problems) > 0) != (want == "") || want != "" && unitName(values) != want {
			t.Errorf("%q: name %q, problems %v", given, unitName(values), problems)
		}
	}
}

func TestOnlyMountsNeedAFence(t *testing.T) {
	for unit, want := range map[string]bool{"srv.mount": true, "nginx": false} {
		if traits, _ := check(param.Values{"unit": unit}); traits.NeedsFence != want {
			t.Errorf("%s: %+v", unit, traits)
		}
	}
}
