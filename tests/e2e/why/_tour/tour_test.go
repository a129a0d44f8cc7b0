package tour
import ("testing";"os";"time";"strings";"fmt";"context"
"github.com/picket-ha/picket/internal/lab"
"github.com/picket-ha/picket/internal/lab/cluster"
"github.com/picket-ha/picket/internal/lab/labtest")
func TestMain(m *testing.M){labtest.Main(m)}
func TestTour(t *testing.T){
 c:=labtest.NewCluster(t,lab.Options{Links:2},cluster.Options{})
 c.Services=cluster.EchoService("web",lab.LAN.ServiceAddr(0),`prefer = ["a"]`)+"\n[service.job]\nafter=[\"web\"]\n[[service.job.resource]]\nkind=\"process\"\ncommand=[\"/bin/sleep\",\"9999\"]\n[[alert]]\ncommand=[\"/bin/sh\",\"-c\",\"cat >>/etc/picket/alerts; env | grep PICKET >/etc/picket/alertenv\"]\n"
 labtest.Must(t,c.Start(labtest.Context(t)))
 labtest.Must(t,c.AwaitHealthy(labtest.Context(t)))
 hosts:=map[string]*lab.Host{}
 for _,h:=range c.Lab.Hosts(){hosts[h.Name]=h}
 for {
  time.Sleep(300*time.Millisecond)
  b,err:=os.ReadFile("/tmp/h6/in"); if err!=nil{continue}
  os.Remove("/tmp/h6/in")
  var o strings.Builder
  for _,l:=range strings.Split(strings.TrimSpace(string(b)),"\n"){
   fmt.Fprintln(&o,">>>",l)
   w,rest,_:=strings.Cut(l," "); h:=hosts[rest]
   switch w{
   case "quit": os.WriteFile("/tmp/h6/out",[]byte(o.String()),0o644); return
   case "crash":h.Crash()
   case "off":h.PowerOff()
   case "on":h.PowerOn()
   case "isolate":c.Lab.Isolate(h)
   case "unplug":h.Unplug(1)
   case "heal":c.Lab.Heal()
   case "bmcoff":c.Node(rest).BMC.SetReachable(false)
   case "bmcon":c.Node(rest).BMC.SetReachable(true)
   case "log":s:=h.Log();o.WriteString(s[max(0,len(s)-2500):])
   case "wipe":h.PowerOff();es,_:=os.ReadDir(h.Path(cluster.StateDir));for _,e:=range es{os.RemoveAll(h.Path(cluster.StateDir)+"/"+e.Name())};h.PowerOn()
   case "stop":h.Process("picketd").Signal(15);h.Process("picketd").Wait(labtest.Context(t))
   case "start":h.Restart("picketd")
   default:
    ctx,cancel:=context.WithTimeout(context.Background(),40*time.Second)
    s,err:=hosts[w].Run(ctx,"sh","-c","exec 2>&1; "+rest+"; echo [exit $?]");cancel()
    o.WriteString(s); if err!=nil{fmt.Fprintln(&o,err)}
   }
  }
  os.WriteFile("/tmp/h6/out",[]byte(o.String()),0o644)
 }
}
