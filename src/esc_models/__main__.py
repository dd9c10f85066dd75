from esc_models.cli import main

raise SystemExit(main())
