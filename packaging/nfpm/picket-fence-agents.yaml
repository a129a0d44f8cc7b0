name: picket-fence-agents
description: |
  Fence agents for IPMI, Redfish, EC2 and switched power strips
  These programs follow the ClusterLabs interface, so Pacemaker can use them
  without the Picket daemon. Each reports success only after the device has
  confirmed the power state.
contents:
  - {src: bin/fence_picket_*, dst: /usr/sbin/}

  - {src: man/picket-fence-agents/*.8.gz, dst: /usr/share/man/man8/}
  - {src: notices/picket-fence-agents, dst: /usr/share/doc/picket-fence-agents/third-party-notices, packager: deb}
  - {src: packaging/copyright, dst: /usr/share/doc/picket-fence-agents/copyright, packager: deb}
  - {src: packaging/lint/lintian, dst: /usr/share/lintian/overrides/picket-fence-agents, packager: deb}
  - {dst: /usr/share/licenses/picket-fence-agents, type: dir, packager: rpm}
  - {src: LICENSE, dst: /usr/share/licenses/picket-fence-agents/LICENSE, type: license, packager: rpm}
  - {src: notices/picket-fence-agents, dst: /usr/share/licenses/picket-fence-agents/third-party-notices, type: license, packager: rpm}
