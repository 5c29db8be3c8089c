"""What `import vocable` offers."""
