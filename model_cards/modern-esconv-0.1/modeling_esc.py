from esc_models import *  # noqa: F403
