package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/picket-ha/picket/internal/param"
)

const examplePath = "../../etc/picket.toml"

func TestExampleIsReadWithDefaults(t *testing.T) {
	c, err := Load(examplePath, catalog{})
	must(t, err)
	wantCluster := Cluster{Name: "billing", KeyFile: "/etc/picket/cluster.key", Tolerance: 3 * time.Second, MaxFences: 5, FenceWindow: time.Hour, CheckInterval: time.Minute}
	wantWeb := &Service{
		Name: "web", Digest: c.Service("web").Digest, Nodes: []string{"a", "b"}, After: []string{"db"},
		Restarts: 2, FailureExpiry: 10 * time.Minute, MaxFailovers: 10, FailoverWindow: time.Hour,
		Resources: []Resource{
			{Name: "process", Kind: "process", Values: param.Values{"command": []string{"/usr/local/bin/app"}}},
			{Name: "ip", Kind: "ip", Values: param.Values{"address": "192.0.2.101/24"}},
		},
	}
	wantAddresses := map[string][]string{"a": {"192.0.2.1:7846"}, "b": {"192.0.2.2:7846"}, "w": {"192.0.2.3:7846"}}
	if diff := cmp.Diff([]any{wantCluster, wantWeb, wantAddresses}, []any{c.Cluster, c.Service("web"), c.Addresses()}); diff != "" {
		t.Error(diff)
	}
	if c.Service("db").Replication != Synchronous || c.Node("b").Levels[0][0].Agent != "redfish" || c.Node("w") != nil || c.Service("x") != nil {
		t.Errorf("got %+v", c)
	}
}

func TestExampleShowsTheRealDefaults(t *testing.T) {
	text := read(t, examplePath)
	uncommented := regexp.MustCompile(`(?m)^#(\S)`).ReplaceAllString(text, "$1")
	want := []string{`+ alert 1 (webhook)`, `~ cluster: http "" -> ":7847"`}
	if diff := cmp.Diff(want, Diff(parsed(t, text), parsed(t, uncommented))); diff != "" {
		t.Error(diff)
	}
}

func TestFilesThatMeanTheSameHaveOneDigest(t *testing.T) {
	want := parsed(t, base).Digest
	for name, text := range map[string]string{
		"Windows":      "\ufeff" + strings.ReplaceAll(base, "\n", "\r\n"),
		"comments":     "# " + strings.Repeat("[.", 100) + "\n" + strings.TrimSpace(base),
		"defaults":     edited(`"billing"`, "'billing'\ntolerance = 3"),
		"port":         edited(`"192.0.2.1"`, `"192.0.2.1:7846"`),
		"inline fence": edited("[[node.a.fence]]\nagent = \"ipmi\"\nip = \"198.51.100.1\"", `fence = [{agent = "ipmi", ip = "198.51.100.1", level = 4}]`),
	} {
		if c := parsed(t, text); c.Digest != want || c.Text != text {
			t.Errorf("%s: differs by %v", name, Diff(parsed(t, base), c))
		}
	}
	if parsed(t, edited("198.51.100.1", "198.51.100.9")).Digest == want {
		t.Error("a change left the digest alone")
	}
}

func TestServiceDigestFollowsOnlyItsResources(t *testing.T) {
	digest := func(setting, command string) string {
		return parsed(t, plus(fmt.Sprintf(`[service.s];%s;resource = [{kind = "process", command = [%q]}]`, setting, command))).Service("s").Digest
	}
	if digest("", "x") != digest(`prefer = ["b"];restarts = 0`, "x") || digest("", "x") == digest("", "y") {
		t.Error("the digest must change with the resources, and with nothing else")
	}
}

func TestAddressesGetOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.9:1": "192.0.2.9:1", " 192.0.2.9 ": "192.0.2.9:7846", "::ffff:192.0.2.9": "192.0.2.9:7846",
		"2001:DB8:0::1": "[2001:db8::1]:7846", "[2001:db8::1]": "[2001:db8::1]:7846", "[2001:db8::1]:9": "[2001:db8::1]:9",
		"fe80::1%eth0": "[fe80::1%eth0]:7846", "DB1.Example.com": "db1.example.com:7846", "db-1:9": "db-1:9", "1a": "1a:7846",
	} {
		if got := parsed(t, edited("192.0.2.1", text)).Node("a").Addresses[0]; got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{"", "0.0.0.0", ":7846", "192.0.2.256", "192.0.2", "192.0.2.1/24", "a:0", "a:65536", "a:", "a b", "224.0.0.1", "fe80::1", "a,b", "http://a"} {
		wantError(t, refused(t, edited("192.0.2.1", text)), "node.a.addresses: "+fmt.Sprintf("%q cannot be used", text))
	}
}

func TestFenceEntriesFormLevels(t *testing.T) {
	entry := func(ip, level string) string {
		return fmt.Sprintf(`[[node.b.fence]];agent = "pdu";ip = %q;%s;`, ip, level)
	}
	for want, lines := range map[string]string{
		"[[198.51.100.2] [x] []]":  entry("x", "") + `[[node.b.fence]];agent = "watchdog"`,
		"[[198.51.100.2] [x y]]":   entry("x", "level = 1") + entry("y", "level = 1"),
		"[[x] [198.51.100.2 y]]":   "level = 7;" + entry("x", "level = 2") + entry("y", "level = 7"),
		"[[198.51.100.2] [x] [y]]": "level = 1;" + entry("x", "") + entry("y", "level = 2"),
	} {
		var got [][]string
		for _, level := range parsed(t, plus(lines)).Node("b").Levels {
			var ips []string
			for _, d := range level {
				ips = append(ips, d.Values.String("ip"))
			}
			got = append(got, ips)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

const (
	fenceless = `[node.c];addresses = ["192.0.2.4"];`
	watchdogB = `[[node.b.fence]];agent = "watchdog";`
	address   = `resource = [{kind = "ip", address = "192.0.2.100/24"}];`
	database  = `resource = [{kind = "postgres"}];`
)

func TestUnusualButSafeClustersAreAccepted(t *testing.T) {
	for name, lines := range map[string]string{
		"token services need no fence": fenceless + `[service.s];protection = "token";[service.t];nodes = ["a"]`,
		"every node has a watchdog":    watchdogB + fenceless + `fence = [{agent = "watchdog"}]`,
		"the shortest watchdog":        watchdogB + `timeout = "4s"`,
		"keep away from a watchdog":    watchdogB + `[service.s];on_quorum_loss = "keep";nodes = ["a"]`,
		"everywhere ties nothing":      `[service.e];everywhere = true;[service.s];with = ["e"];[service.t];with = ["e"];apart = ["s"]`,
		"a ring of four on two nodes":  `[service];p.apart = ["q"];q.apart = ["r"];r.apart = ["s"];s.apart = ["p"]`,
		"a diamond of after":           `[service];p.after = ["q", "r"];q.after = ["s"];r.after = ["s"];s = {}`,
		"members share a host":         `[witness.v];addresses = ["192.0.2.3:7847"]`,
	} {
		t.Run(name, func(t *testing.T) { parsed(t, plus(lines)) })
	}
}

func TestEachMistakeGetsOneProblem(t *testing.T) {
	setting := func(line string) string { return edited(`"billing"`, "\"billing\"\n"+line) }
	for _, c := range []struct{ text, want string }{
		{setting(`toleranse = "3s"`), `test.toml:3: cluster.toleranse: unknown key; did you mean "tolerance"?`},
		{setting(`tolerance = 3000`), ":3: cluster.tolerance: 50m is out of range; use 100ms to 5m"},
		{setting(`tolerance = "99ms"`), "out of range"},
		{setting(`tolerance = true`), "must be a duration"},
		{setting(`tolerance = 3s`), ":3: cluster: not valid TOML"},
		{setting(`tolerance = “3s”`), "typographic quotes"},
		{setting(`key_file = "key"`), "not an absolute path"},
		{setting(`http = "localhost"`), "it has no port"},
		{setting(`max_fences = 0`), "use 1 or more"},
		{setting("# caf\xe9"), "not encoded as UTF-8"},
		{"# nothing\n", "the file is empty"},
		{"\xff\xfe[\x00", "UTF-16"},
		{edited(`name = "billing"`, ""), ":1: cluster.name: is missing"},
		{edited("billing", "bill ing"), "not a valid name"},
		{edited("[witness.w]", `[witness."-w"]`), "not a valid name"},
		{edited("[witness.w]", "[witness.A]"), "witness.A: has the same name as node.a"},
		{edited("[witness.w]\naddresses = [\"192.0.2.3\"]", ""), "at least three voters"},
		{edited(`["192.0.2.1"]`, `"192.0.2.1"`), ":6: node.a.addresses: must be a list"},
		{edited(`["192.0.2.1"]`, `[]`), "is empty"},
		{edited("192.0.2.3", "192.0.2.1:7846"), "already an address of node.a"},
		{edited("[[node.a.fence]]", "[node.a.fence]"), "[[node.a.fence]], in double brackets"},
		{edited("198.51.100.2", "198.51.100.1"), "node.b.fence[1]: is the same device as node a's"},
		{"[cluster]\nname = 'x'\n[witness]\nu.addresses = ['u']\nv.addresses = ['v']\nw.addresses = ['w']", "no node"},
		{plus(`[node.a]`), "give each key and [table] once"},
		{plus(`[services.s]`), `did you mean "service"?`},
		{plus(`[service.my.app]`), "quote the whole name"},
		{plus(`[[service]]`), "start each with [service.NAME]"},
		{plus(`password = "hunter2"`), ":15: node.b.fence[1].password: a secret may not"},
		{plus(`password = hunter2`), ":15: node.b.fence.password: not valid TOML"},
		{plus(`[[node.b.fence]];ip = "x"`), "node.b.fence[2].agent: is missing"},
		{plus(`level = 1;` + watchdogB + `level = 1`), "alone in the last level"},
		{plus(watchdogB + `[[node.b.fence]];agent = "pdu";ip = "x"`), "alone in the last level"},
		{plus(`level = 2;[[node.b.fence]];agent = "pdu";ip = "x";level = 1;` + watchdogB), "the order is unclear"},
		{plus(watchdogB + `timeout = "3999ms"`), `node.b.fence[2].timeout: 3.999s would reset the host during a pause within the tolerance of 3s; set timeout = "4s"`},
		{setting(`tolerance = "10s"`) + "[[node.b.fence]]\nagent = 'watchdog'", `10s would reset the host during a pause within the tolerance of 10s; set timeout = "11s"`},
		{plus(fenceless), "node.c.fence: the node has no fence device"},
		{plus(fenceless + `fence = [];[service.s];[service.t];protection = "token"`), "so s could never be taken over"},
		{plus(`[service.s];protection = "token";` + address), "a token cannot stop an old copy of resource ip"},
		{plus(`[service.s];protection = "token";` + database), "a token cannot stop"},
		{plus(`[service.s];protection = "token";on_quorum_loss = "keep"`), `protection = "token" does not`},
		{plus(watchdogB + `[service.s];on_quorum_loss = "keep"`), "node b has a watchdog level"},
		{plus(`[service.s];` + address + `[service.t];` + address), "already used by service.s.resource[1]"},
		{plus(`[service.s];resource = [{kind = "ip", address = "192.0.2.3/24"}]`), "member w's own address"},
		{plus(`[service.s];resource = [{kind = "postgres"}, {kind = "postgres"}]`), "second replicated resource"},
		{plus(`[service.s];resource = [{kind = "x", name = "x-2"}, {kind = "x"}]`), "already has a resource named x-2"},
		{plus(`[service.s];everywhere = true;` + address), "only one node"},
		{plus(`[service.s];everywhere = true;` + database), "only one node"},
		{plus(`[service.s];everywhere = true;with = ["t"];[service.t]`), "service.s.with: has no meaning"},
		{plus(`[service.s];everywhere = true;[service.t];apart = ["s"]`), "s runs everywhere"},
		{plus(`[service.s];everywhere = true;nodes = ["a"];[service.t];nodes = ["b"];after = ["s"]`), "no instance"},
		{plus(`[service.s];everywhere = true;nodes = ["a"];[service.t];nodes = ["b"];with = ["s"]`), "none in common"},
		{plus(`[service.s];nodes = []`), "could run nowhere"},
		{plus(`[service.s];nodes = ["w"]`), "w is a witness"},
		{plus(`[service.s];nodes = ["a", "a"]`), "listed twice"},
		{plus(`[service.s];prefer = ["z"]`), `there is no node "z"`},
		{plus(`[service.s];nodes = ["a"];prefer = ["b"]`), "not among the service's nodes"},
		{plus(`[service.web];[service.s];after = ["webb"]`), `did you mean "web"?`},
		{plus(`[service.s];with = ["s"]`), "the service itself"},
		{plus(`[service];p.after = ["q"];q.after = ["r"];r.after = ["p"]`), "p after q after r after p"},
		{plus(`[service];p.with = ["q"];q = {};r.with = ["q"];r.apart = ["p"]`), "with ties p, q, r to one node"},
		{plus(`[service];p.nodes = ["a"];q.with = ["p", "r"];r.nodes = ["b"]`), "p, q, r must share a node"},
		{plus(`[service.s];` + database + `[service.t];with = ["s"];` + database), "s, t are replicated"},
		{plus(`[service];p.apart = ["q", "r"];q.apart = ["s"];r.with = ["s"];s = {}`), "p, q, r, s cannot all keep their apart rules on nodes a, b"},
		{plus(`[service];p = {nodes = ["a"], apart = ["q"]};q.nodes = ["a"]`), "on nodes a;"},
		{plus(`[service];p.apart = ["q"];q.apart = ["r"];r.apart = ["s"];s.apart = ["t"];t.apart = ["p"]`), "cannot all keep"},
		{plus(`[[alert]];timeout = 1`), "has 0 of command"},
		{plus(`[[alert]];command = ["x"];url = "https://x"`), "has 2 of command"},
		{plus(`[[alert]];command = []`), "names no program"},
		{plus(`[[alert]];url = "example.com/hunter2"`), "not an HTTP"},
		{plus(`[[alert]];url = "https://me:hunter2@example.com"`), "set url_file"},
		{base + strings.Repeat("\n", MaxFileSize), "limit of 4 MiB"},
		{"x = " + strings.Repeat("[", 1<<20), "nest more than"},
		{`y = ['''a'''', "\"", ""]` + "\n" + strings.Repeat("x.", 1<<20), ":2: brackets or dotted keys"},
		{base + repeated("[service.s%d]\n", MaxServices+1), "limit of 10000"},
		{base + repeated("[witness.w%[1]d]\naddresses = ['w%[1]d']\n", MaxVoters-2), "33 voters"},
	} {
		problems := refused(t, c.text)
		wantError(t, problems, c.want)
		if len(problems) != 1 || problems[0].Remedy == "" || strings.Contains(problems.Error(), "hunter") {
			t.Errorf("for %q got:\n%v", c.want, problems)
		}
	}
}

func repeated(format string, count int) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

func TestAllProblemsComeAtOnce(t *testing.T) {
	text := strings.NewReplacer(`name = "billing"`, "nane = 1", `["192.0.2.3"]`, "3", `ip = "198.51.100.1"`, "").Replace(plus(`[service.s];restarts = "2";after = ["t"]`))
	var got []string
	for _, p := range refused(t, text) {
		got = append(got, fmt.Sprint(p.Line, " ", p.Key))
	}
	want := []string{"2 cluster.nane", "1 cluster.name", "7 node.a.fence[1].ip", "4 witness.w.addresses", "16 service.s.restarts", "17 service.s.after"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestLargeFiles(t *testing.T) {
	_, err := Load("/dev/zero", catalog{})
	wantError(t, err, "larger than the limit of 4 MiB")
	if c := parsed(t, base+repeated("[service.s%d]\n", MaxServices)); len(c.Services) != MaxServices {
		t.Errorf("got %d services", len(c.Services))
	}
	problems := refused(t, base+repeated("[service.s%d]\nafter = ['none']\n", 1000))
	if wantError(t, problems, "\nand 900 more"); len(problems) != 1000 {
		t.Errorf("got %d problems", len(problems))
	}
}

func TestManyServicesApartFromEachOther(t *testing.T) {
	const nodes = 20
	text := base + repeated("[node.n%[1]d]\naddresses = ['n%[1]d']\nfence = [{agent = 'ipmi', ip = 'bmc%[1]d'}]\n", nodes-2)
	service := func(i int) string { return fmt.Sprintf("[service.s%d]\napart = [%s]\n", i, repeated("'s%d',", i)) }
	for i := range nodes {
		text += service(i)
	}
	if apart := parsed(t, text).Service("s0").Apart; len(apart) != nodes-1 || !slices.IsSorted(apart) {
		t.Errorf("apart is not symmetric: s0 has %v", apart)
	}
	wantError(t, refused(t, text+service(nodes)), "cannot all keep their apart rules")
}

func TestDiffNamesEachChangeAndNoSecret(t *testing.T) {
	old := parsed(t, plus(`[service.gone];[service.s];resource = [{kind = "ocf", params = {pw = "hunter2"}}];[[alert]];url = "https://x/hunter2"`))
	next := parsed(t, strings.NewReplacer(`"billing"`, "'billing'\ntolerance = '1m'", "198.51.100.1", "bmc", "witness.w", "witness.v").Replace(
		plus(`[service.s];prefer = ["b"];resource = [{kind = "ocf", params = {pw = "hunter3"}}, {kind = "process"}];[[alert]];url = "https://x/hunter3"`)))
	want := []string{
		`~ alert 1: url changes`,
		`~ cluster: tolerance 3s -> 1m`,
		`~ node a, fence level 1: ip "198.51.100.1" -> "bmc"`,
		`- service gone (no resources)`,
		`~ service s: prefer [] -> ["b"]`,
		`~ service s: resources ["ocf"] -> ["ocf" "process"]`,
		`~ service s, resource ocf: params.pw changes`,
		`+ service s, resource process (process)`,
		`+ witness v (192.0.2.3:7846)`,
		`- witness w (192.0.2.3:7846)`,
	}
	if diff := cmp.Diff(want, Diff(old, next)); diff != "" {
		t.Error(diff)
	}
}

func TestDiffCoversEveryKey(t *testing.T) {
	top := outline(parsed(t, plus(`[service.s];[[alert]];command = ["x"]`)))
	for name, specs := range map[string][]param.Spec{"cluster": ClusterKeys, "node a": NodeKeys, "witness w": WitnessKeys, "service s": ServiceKeys, "alert 1": AlertKeys} {
		for _, s := range specs {
			if _, ok := top.parts[name].settings[s.Name]; !ok {
				t.Errorf("Diff ignores %s of %s", s.Name, name)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(read(f, examplePath))
	f.Add(plus(`[service];p.apart = ["q", "r"];q.with = ["r"];r = {everywhere = true, after = ["p"]}`))
	f.Add(plus(fenceless + `[[alert]];url = """x"""`))
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse("fuzz", []byte(text), catalog{})
		if problems := (Problems{}); err != nil {
			if !errors.As(err, &problems) || len(problems) == 0 {
				t.Fatalf("got %v, want problems", err)
			}
			return
		}
		if again := parsed(t, c.Text); !reflect.DeepEqual(c, again) || Diff(c, again) != nil || len(c.Addresses()) < MinVoters {
			t.Errorf("got %+v, then %+v", c, again)
		}
	})
}
