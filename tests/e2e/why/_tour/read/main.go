package main
import ("fmt";"os"
"github.com/picket-ha/picket/internal/config"
"github.com/picket-ha/picket/internal/catalog"
"github.com/picket-ha/picket/internal/param")
func die(err error){if err!=nil{fmt.Fprintln(os.Stderr,err);os.Exit(1)}}
func main(){p:=os.Args[2]
switch os.Args[1]{
case "config": c,err:=config.Load(p,catalog.Catalog{});die(err);fmt.Println(c.Digest)
case "key": os.Chmod(p,0o600);k,err:=config.LoadKeys(p);die(err);fmt.Println(k)
case "secret": s,err:=param.ReadSecret(p);die(err);fmt.Printf("%q\n",s)
case "witness": w,err:=config.LoadWitness(p);die(err);fmt.Println(*w)
}}
