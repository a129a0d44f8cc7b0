//go:build interop

package web

import (
	"flag"
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/repo"
	"github.com/picket-ha/picket/quorum/ledger"
)

var screenshots = flag.String("screenshots", "", "save pictures of the page in this directory")

// tab is the page in headless Chromium. A script error or a breach of the
// content policy fails the test.
type tab struct {
	*rod.Page
	t *testing.T
}

func open(t *testing.T, address string) tab {
	chromium := launcher.New().Bin(repo.Program(t, "chromium", "chromium")).Leakless(false).NoSandbox(os.Geteuid() == 0).
		Set("disable-gpu").Set("disable-quic").Set("disable-component-update")
	browser := rod.New().ControlURL(chromium.MustLaunch()).MustConnect()
	p := tab{browser.MustPage().Timeout(5 * time.Minute), t}
	t.Cleanup(func() {
		defer chromium.Cleanup()
		defer browser.MustClose()
		if faults := p.MustEval(`() => faults.join("\n")`).Str(); faults != "" {
			t.Error(faults)
		}
		if t.Failed() {
			t.Log(p.text("body"))
		}
	})
	p.MustEvalOnNewDocument(`window.faults = [];
		addEventListener("error", (e) => faults.push(e.message ?? "cannot load " + e.target.outerHTML), true);
		addEventListener("securitypolicyviolation", (e) => faults.push(e.violatedDirective));`)
	p.MustSetViewport(1100, 600, 1.5, false).MustNavigate(address)
	p.await("#liveness", "live")
	return p
}

// text returns what a reader sees of an element, with single spaces.
func (p tab) text(selector string) string {
	return strings.Join(strings.Fields(p.MustEval(`(s) => document.querySelector(s)?.innerText ?? ""`, selector).Str()), " ")
}

func (p tab) count(selector string) int {
	return p.MustEval(`(s) => document.querySelectorAll(s).length`, selector).Int()
}

func (p tab) await(selector, want string) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("%s shows %q", selector, want), func() bool { return strings.Contains(p.text(selector), want) })
}

func (p tab) scheme(name string) {
	media := proto.EmulationSetEmulatedMedia{Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: name}}}
	labtest.Must(p.t, media.Call(p))
}

func (p tab) picture(name string) {
	if *screenshots != "" {
		p.MustScreenshotFullPage(filepath.Join(*screenshots, name+".png"))
	}
}

func TestInteropPageShowsAFailoverAsItHappensAndKeepsTextAsText(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)><b>no</b> &amp;`
	d := start(t, database+process("web", "")+process("agent", "everywhere = true"))
	p := open(t, d.url)
	p.await("#verdict", "Would survive")
	p.await("#services", "standby b: in-sync")

	d.loseA()
	d.check("b", "a", markup)
	d.apply("b", ledger.EndTurn{Target: "a", Power: d.state.Member("a").Power, Answer: markup})
	p.await("#services", "picket attest-off a")
	p.await("#failovers", "unfinished")
	for _, part := range []string{"#members", "#services", "#failovers"} {
		p.await(part, markup)
	}
	if p.count("main img") != 0 {
		t.Error("a device's answer became an element")
	}
	p.scheme("dark")
	p.picture("blocked-dark")

	d.fenceA("ipmi reads off")
	p.await("#failovers", "recovered in")
	p.await("#services", "db running b")
	if !p.MustEval(`() => document.querySelector(".bars .silence").offsetWidth > 10`).Bool() || p.count("figure > .bars span") != 5 {
		t.Error("the five phases are not drawn")
	}

	p.scheme("light")
	p.MustSetViewport(390, 800, 1, true)
	p.picture("phone")
	if p.MustEval(`() => document.documentElement.scrollWidth > 390`).Bool() {
		t.Error("the page is wider than a phone")
	}
}

func TestInteropPageSaysWhenItIsOutOfDateAndRecovers(t *testing.T) {
	d := start(t, process("web", ""))
	p := open(t, d.url)
	func() {
		d.stall.Lock() // the connection stays open, as when a host loses power
		defer d.stall.Unlock()
		p.await("#stale", "Out of date: no word from b")
		p.await("title", "Out of date")
		p.picture("stale")
	}()
	p.await("#liveness", "live")
	if p.count("#stale[hidden]") != 1 {
		t.Error("the warning stays")
	}
}

func TestInteropPagePutsTroubleFirstAmongAThousandServices(t *testing.T) {
	var services strings.Builder
	for i := range 1000 {
		services.WriteString(process(fmt.Sprint("app", i), "nodes = ['a']"))
	}
	d := start(t, services.String())
	p := open(t, d.url)
	p.await("#tally", "1000 running")
	d.apply("a", ledger.Release{Service: "app777", Token: d.state.Service("app777").Token, Reason: "it exited", Failed: true})
	p.await("#services tr", "app777 blocked")
	p.picture("thousand")

	p.MustElement("#filter").MustInput("app99")
	eventually(t, "the filter leaves 11", func() bool { return p.count("#services tr") == 11 })
	p.MustElement("#filter").MustSelectAllText().MustInput("running")
	p.await("#more", "Show the other 974")
	p.MustElement("#more").MustClick()
	eventually(t, "all are shown", func() bool { return p.count("#services tr") == 999 })
}

// through returns a local address for a URL that only a lab host can reach.
func through(t *testing.T, from *lab.Host, target *url.URL) string {
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = transportOf(from)
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return server.URL
}

// With -screenshots, this takes docs/images/status-page.png.
func TestInteropPageFollowsARealCluster(t *testing.T) {
	c := labtest.NewCluster(t, lab.Options{Links: 2}, cluster.Options{})
	c.Settings = `http = ":7847"`
	c.Services = cluster.EchoService("web", lab.LAN.ServiceAddr(0), `prefer = ["a"]`) + `
		[service.scheduler]
		prefer = ["b"]
		resource = [{ kind = "process", command = ["/bin/sleep", "86400"] }]`
	labtest.Must(t, c.Start(labtest.Context(t)))
	labtest.Must(t, c.AwaitHealthy(labtest.Context(t)))
	a, b := c.Nodes[0], c.Nodes[1]
	listener := &daemon{t: t, url: through(t, c.Client, &url.URL{Scheme: "http", Host: b.Addr(lab.LAN).String() + ":7847"})}
	p := open(t, listener.url)
	p.await("#services", "web running a")
	p.await("#verdict", "Would survive")
	if r := listener.get("/health/web/active"); r.code != 503 {
		t.Errorf("before the failover: %+v", r)
	}

	a.Crash()
	p.await("#failovers", "recovered in")
	p.await("#services", "web running b")
	if r := listener.get("/health/web/active"); r.code != 200 || r.header.Get("Picket-Token") != "3" {
		t.Errorf("after the failover: %+v", r)
	}
	p.await("#failovers", "a joins")
	p.await("#verdict", "Would survive")
	p.picture("status-page")
	promtool(t, listener.get("/metrics").body, "check", "metrics")
}
