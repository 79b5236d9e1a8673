from gpu_dap.cli.main import main

raise SystemExit(main())
