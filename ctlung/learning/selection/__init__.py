"""The papers' ways to select features."""
