package cli_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/google/go-cmp/cmp"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/api/apitest"
	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/cli"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/report"
)

// offline runs a command that needs no daemon. It may fail only with a message.
func offline(t *testing.T, args ...string) (out, refusal string) {
	t.Helper()
	var stdout, stderr strings.Builder
	code := cli.Run(t.Context(), args, strings.NewReader(""), &stdout, &stderr)
	if refusal = stderr.String(); code > 2 || (code != 0) != strings.HasPrefix(refusal, "picket: ") {
		t.Fatalf("exit code %d, with %q", code, refusal)
	}
	return stdout.String(), refusal
}

// blamesTheFile matches advice that is of no use to someone who typed only flags.
var blamesTheFile = regexp.MustCompile(`write each setting as|save it as|give each key and|type the line again|replace them with plain`)

func FuzzInitWritesItsFlagsExactlyOrNothing(f *testing.F) {
	usual := []string{"etc", "billing", "a", "192.0.2.1,2001:db8::1", "w=192.0.2.3", "bmc-a", "4", "admin", "db", "/srv/db", "app", "192.0.2.100/24"}
	for i := range usual {
		for _, text := range []string{usual[i], usual[i] + ".x", "", "b", "b=x", "caf\xe9", usual[i] + "\"\\'#\r\n[x]\x7f\u2028“\ufffd"} {
			s := slices.Replace(slices.Clone(usual), i, i+1, text)
			f.Add(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8], s[9], s[10], s[11])
		}
	}
	f.Fuzz(func(t *testing.T, dir, name, node, addresses, witness, bmc, outlet, user, service, data, unit, vip string) {
		if !filepath.IsLocal(dir) || data == "" || unit == "" || vip == "" {
			return // an empty flag is one not given
		}
		dir = filepath.Join(t.TempDir(), dir)
		_, refusal := offline(t, "init", "--dir", dir, "--name", name, "--node", node+"="+addresses, "--node", "b=192.0.2.2", "--witness", witness,
			"--fence", node+"=redfish:"+bmc, "--fence", "b=pdu:pdu/"+outlet, "--username", user,
			"--service", service, "--postgres", data, "--unit", unit, "--address", vip)
		if refusal != "" {
			if left, _ := os.ReadDir(dir); len(left) > 0 || blamesTheFile.MatchString(refusal) {
				t.Fatalf("it left %v, and said: %s", left, refusal)
			}
			return
		}
		c, err := config.Load(dir+"/picket.toml", catalog.Catalog{})
		if err != nil {
			t.Fatal(err)
		}
		type table = map[string]any
		list := func(text string) (items []any) {
			for item := range strings.SplitSeq(text, ",") {
				items = append(items, item)
			}
			return items
		}
		witness, witnessAt, _ := strings.Cut(witness, "=")
		want := table{
			"cluster": table{"name": name, "key_file": dir + "/cluster.key", "tolerance": "3s"},
			"witness": table{witness: table{"addresses": list(witnessAt)}},
			"node": table{
				node: table{"addresses": list(addresses), "fence": []table{{"agent": "redfish", "ip": bmc, "username": user, "password_file": dir + "/bmc.password"}}},
				"b":  table{"addresses": list("192.0.2.2"), "fence": []table{{"agent": "pdu", "ip": "pdu", "plug": outlet, "community_file": dir + "/pdu.community"}}},
			},
			"service": table{service: table{"resource": []table{
				{"kind": "postgres", "data_dir": data, "password_file": dir + "/postgres.password"}, {"kind": "systemd", "unit": unit}, {"kind": "ip", "address": vip},
			}}},
		}
		var got table
		if _, err := toml.Decode(c.Text, &got); err != nil || !cmp.Equal(want, got) {
			t.Errorf("%v\n%s", err, cmp.Diff(want, got))
		}
	})
}

// savedState is what `simulate --save` writes, with a fence that failed or none.
func savedState(f *testing.F, fenceFails bool) []byte {
	c := apitest.New(f, []string{"a", "b"}, web+apitest.Database("db")+apitest.Process("cache", "everywhere = true"))
	if fenceFails {
		c.Change(func(f *faults) { f.Silent["a"], f.Device["a"] = true, "timeout" })
	}
	content, err := json.Marshal(api.SnapshotOf(c.View()))
	if err != nil {
		f.Fatal(err)
	}
	return content
}

type forecast struct {
	Quorate  bool
	Services map[string]report.Service
}

// simulateFrom returns nil if the state or the flags are refused.
func simulateFrom(t *testing.T, state []byte, flags ...string) (result *forecast) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "state.json")
	if err := os.WriteFile(path, state, 0o600); err != nil {
		t.Fatal(err)
	}
	if out, refusal := offline(t, append([]string{"simulate", "--json", "--from", path}, flags...)...); refusal == "" {
		if err := json.Unmarshal([]byte(out), &result); err != nil {
			t.Fatal(err)
		}
	}
	return result
}

func FuzzSavedStateIsRefusedOrSimulated(f *testing.F) {
	f.Add(savedState(f, false))
	f.Add(savedState(f, true))
	f.Fuzz(func(t *testing.T, state []byte) {
		if s := new(api.Snapshot); json.Unmarshal(bytes.TrimPrefix(state, []byte("\ufeff")), s) == nil && s.Ledger != nil && s.Checksum == 0 {
			return // it passes for the file of an earlier release, which is taken on trust
		}
		if result := simulateFrom(t, state, "--fail", "a,b,w"); result != nil {
			for name, s := range result.Services {
				if s.State == report.Running {
					t.Errorf("%s runs with every member down: %+v", name, s)
				}
			}
		}
		simulateFrom(t, state, "--fail", "a")
	})
}

func FuzzOnlyACutBetweenTwoMembersIsSimulated(f *testing.F) {
	state := savedState(f, false)
	for _, seed := range []string{"a:b", "w:a", "a:a", "a:", "a:b:w", "a", "a:z", "\n"} {
		f.Add(seed)
	}
	twoMembers := regexp.MustCompile(`^(a:[bw]|b:[aw]|w:[ab])$`)
	f.Fuzz(func(t *testing.T, cut string) {
		// The flag is a list in CSV, which its library splits.
		result := simulateFrom(t, state, "--cut", `"`+strings.ReplaceAll(cut, `"`, `""`)+`"`)
		if (result != nil) != twoMembers.MatchString(cut) || result != nil && (!result.Quorate || result.Services["web"].Node != "a") {
			t.Errorf("--cut %q gives %+v", cut, result)
		}
	})
}
