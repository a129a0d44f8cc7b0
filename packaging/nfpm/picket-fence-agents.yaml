name: picket-fence-agents
description: |
  Fence agents for IPMI, Redfish, EC2 and switched power strips
  These programs follow the ClusterLabs interface, so Pacemaker can use them
  without the Picket daemon. Each reports success only after the device has
  confirmed the power state.
contents:
  - {src: bin/fence_picket_*, dst: /usr/sbin/}
