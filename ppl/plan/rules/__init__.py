"""Rules, one a file. Each proves its conditions on the instances, or stands aside."""
