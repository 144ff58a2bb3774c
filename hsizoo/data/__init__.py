"""Scenes, their files, their splits and their patches."""
