"""The study of whole conversations, which every system holds with the same scripted seekers."""
