//go:build interop

package services

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/repo"
)

// sharedDisk returns a loop device with an empty ext4 file system. The kernel
// detaches it at its last close, so it goes even if the test is killed.
func (r *rig) sharedDisk() string {
	image := r.sharedFile("")
	if out, err := exec.Command(repo.Program(r.T, "mkfs.ext4", "e2fsprogs"), "-q", image, "16M").CombinedOutput(); err != nil {
		r.Fatalf("mkfs.ext4: %v\n%s", err, out)
	}
	open := func(path string) *os.File {
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		r.Must(err)
		r.Cleanup(func() { file.Close() })
		return file
	}
	number, err := unix.IoctlRetInt(int(open("/dev/loop-control").Fd()), unix.LOOP_CTL_GET_FREE)
	r.Must(err)
	device := fmt.Sprintf("/dev/loop%d", number)
	r.Must(unix.IoctlLoopConfigure(int(open(device).Fd()), &unix.LoopConfig{
		Fd: uint32(open(image).Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR},
	}))
	return device
}

func TestInteropFilesystemNginxAndIPaddr2FailOverWithTheData(t *testing.T) {
	repo.Program(t, "nginx", "nginx")
	r := newRig(t, lab.Options{}, cluster.Options{Disks: []string{"/srv/web", "/var/log/nginx", "/var/lib/nginx"}})
	r.Must(r.WriteFile(cluster.ConfigDir+"/nginx.conf", `pid /run/nginx.pid;
error_log /var/log/nginx/error.log; # or the agent waits for nginx to close its standard error
events {}
http {
	server {
		listen 80;
		root /srv/web;
		location = /host { return 200 $hostname; }
	}
}
`, 0o644))
	r.Services = fmt.Sprintf(`[service.web]
prefer = ["a"]
[[service.web.resource]]
kind = "ocf"
agent = "ocf:heartbeat:Filesystem"
params = { device = %q, directory = "/srv/web/data", fstype = "ext4" }
[[service.web.resource]]
kind = "ocf"
agent = "ocf:heartbeat:nginx"
params = { configfile = "/etc/picket/nginx.conf" }
[[service.web.resource]]
kind = "ocf"
agent = "ocf:heartbeat:IPaddr2"
params = { ip = %q, cidr_netmask = 24 }
`, r.sharedDisk(), r.VIP)
	r.start()
	site, pages := r.VIP.String()+":80", map[string]string{}
	expectServedBy := func(n *cluster.Node) {
		t.Helper()
		r.awaitPage(site, "/host", n.Name)
		for path, content := range pages {
			r.awaitPage(site, path, content)
		}
		path, content := "/data/"+rand.Text(), rand.Text()
		r.sh(n.Host, fmt.Sprintf("echo %s >/srv/web%s; sync -f /srv/web%[2]s", content, path))
		pages[path] = content
	}
	expectServedBy(r.A)

	r.A.Freeze()
	expectServedBy(r.B)
	r.expectFencedBefore(r.A, "b got the service", r.AwaitEvent(r.B, "granted", "b", "").Time)
	r.AwaitHealthy()

	r.Picket(r.B, "move", "web", "a")
	expectServedBy(r.A)
	if left := r.sh(r.B.Host, "grep /dev/loop /proc/mounts || pgrep -x nginx || true"); left != "" {
		t.Errorf("left on b: %s", left)
	}
	r.ExpectNotFenced(r.B)
}
