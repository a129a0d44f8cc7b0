  # More contents of each package, whose name stands for PACKAGE.
  - {src: notices/PACKAGE, dst: /usr/share/doc/PACKAGE/third-party-notices, packager: deb}
  - {src: packaging/copyright, dst: /usr/share/doc/PACKAGE/copyright, packager: deb}
  - {src: packaging/lint/lintian, dst: /usr/share/lintian/overrides/PACKAGE, packager: deb}
  - {dst: /usr/share/licenses/PACKAGE, type: dir, packager: rpm}
  - {src: LICENSE, dst: /usr/share/licenses/PACKAGE/LICENSE, type: license, packager: rpm}
  - {src: notices/PACKAGE, dst: /usr/share/licenses/PACKAGE/third-party-notices, type: license, packager: rpm}
